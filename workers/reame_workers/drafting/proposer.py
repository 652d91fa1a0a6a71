"""Asks the sources for a sequence's next tokens, and keeps score of how they do."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reame.errors import RequestError
from reame_workers.backends.protocol import Tokenizer
from reame_workers.drafting.acceptance import Acceptance
from reame_workers.drafting.controller import MarginalCosts
from reame_workers.drafting.source import DraftContext, DraftSource
from reame_workers.grammar.matcher import GrammarMatcher

# A source that costs more than it brings is still asked this rarely, to notice a change.
_PROBE_SHARE = 0.01
_SMOOTHING = 0.05
# What is left of the prior of a word that the input lacks, if it has a rival's.
_OUTQUOTED_SHARE = 0.3


class RatedProposal(NamedTuple):
    token: int
    source: str
    kind: str
    probability: float


class DraftToken(NamedTuple):
    """The best candidate for one position, and its rivals, which are scored all the same."""

    candidates: list[RatedProposal]
    # The rows to send: the token, and what the grammar forces after it. Empty if it would end the
    # answer, since the row before it already tells that.
    tokens: list[int]
    # That this guess and all before it are right.
    probability: float

    @property
    def best(self) -> RatedProposal:
        return self.candidates[0]


class _TimeBudget:
    """What a source's proposals earn against the time that making them takes: a model's is real."""

    def __init__(self) -> None:
        self._balance_s = 0.0
        self._allowance_s = 0.0

    def may_ask(self, costs: MarginalCosts, *, first: bool) -> bool:
        if self._balance_s >= -_PROBE_SHARE * costs.token_s:
            return True
        self._allowance_s += first * _PROBE_SHARE * costs.token_s
        return self._allowance_s > 0

    def settle(self, earned_s: float, spent_s: float) -> None:
        self._balance_s += _SMOOTHING * (earned_s - spent_s - self._balance_s)
        self._allowance_s = min(0, self._allowance_s) - spent_s if self._balance_s < 0 else 0


class Proposer:
    def __init__(
        self, sources: Sequence[DraftSource], costly: DraftSource | None, tokenizer: Tokenizer
    ) -> None:
        """`costly` is a source that takes real time, and is asked only while that pays."""
        self.acceptance = Acceptance()
        self.source_names = [source.name for source in (*sources, costly) if source]
        self._sources = sources
        self._costly = costly
        self._budget = _TimeBudget()
        self._tokenizer = tokenizer

    def guesses(
        self,
        context: DraftContext,
        grammar: GrammarMatcher | None,
        sampled: bool,
        costs: MarginalCosts,
    ) -> Iterator[DraftToken]:
        """One position after another, for as long as any source has an idea. It uses up `guide`."""
        probability = 1.0
        while candidates := self._candidates(context, grammar, sampled, costs, probability):
            token = candidates[0].token
            probability *= candidates[0].probability
            tokens = [] if token in self._tokenizer.end_tokens else [token]
            if tokens and grammar:
                try:
                    tokens += grammar.follow(token)
                except RequestError:  # Past the grammar's limits, which is no fault of the request.
                    return
            if not tokens or (grammar and grammar.complete):
                yield DraftToken(candidates, [], probability)
                return
            yield DraftToken(candidates, tokens, probability)
            context = context._replace(
                tokens=np.append(context.tokens, np.array(tokens, np.uint32)),
                answer=context.answer + b"".join(map(self._tokenizer.piece, tokens)),
            )

    def score(self, guess: DraftToken, actual: int) -> None:
        for candidate in guess.candidates:
            self.acceptance.observe(candidate.kind, candidate.token == actual)

    def _candidates(
        self,
        context: DraftContext,
        grammar: GrammarMatcher | None,
        sampled: bool,
        costs: MarginalCosts,
        reach: float,
    ) -> list[RatedProposal]:
        found = self._ask(self._sources, context, grammar, sampled)

        def worth_s(candidates: list[RatedProposal]) -> float:
            probability = reach * max(
                (candidate.probability for candidate in candidates), default=0
            )
            return max(0, probability * costs.token_s - costs.row_s)

        could_pay = reach * costs.token_s > costs.row_s
        if self._costly and could_pay and self._budget.may_ask(costs, first=reach == 1):
            started = time.perf_counter()
            more = found + self._ask([self._costly], context, grammar, sampled)
            self._budget.settle(worth_s(more) - worth_s(found), time.perf_counter() - started)
            found = more
        return sorted(found, key=lambda candidate: -candidate.probability)

    def _ask(
        self,
        sources: Sequence[DraftSource],
        context: DraftContext,
        grammar: GrammarMatcher | None,
        sampled: bool,
    ) -> list[RatedProposal]:
        proposals = [(source.name, each) for source in sources for each in source.propose(context)]
        backers = Counter(proposal.token for _, proposal in proposals)
        allowed = {token for token in backers if not grammar or grammar.allows(token)}
        in_input = {token: context.in_input(token) for token in allowed}
        any_in_input = any(in_input.values())
        candidates = []
        for name, (token, prior, kind) in proposals:
            if token in allowed:
                company = (
                    "backed" if backers[token] > 1 else "alone" if len(allowed) == 1 else "opposed"
                )
                standing, prior = _by_the_input(prior, in_input[token], any_in_input)
                key = f"{name} {kind} {company} {standing} {'sampled' if sampled else 'greedy'}"
                candidates.append(
                    RatedProposal(token, name, key, self.acceptance.probability(key, prior))
                )
        return candidates


def _by_the_input(prior: float, in_input: bool | None, any_in_input: bool) -> tuple[str, float]:
    """How a proposal stands to the input, and its prior in that light."""
    if in_input is None:
        return "punctuation", prior
    if in_input:
        return "quoted", prior
    return ("outquoted", _OUTQUOTED_SHARE * prior) if any_in_input else ("unquoted", prior)
