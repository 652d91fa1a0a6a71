"""Asks the draft sources for a sequence's next tokens, and rates their proposals."""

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

# An unprofitable source still gets this share of the time, in case it becomes useful again.
_PROBE_SHARE = 0.01
_SMOOTHING = 0.05
# Scales the prior of a word that is not in the input, when a competing word is.
_NOT_IN_INPUT_DISCOUNT = 0.3


class RatedProposal(NamedTuple):
    token: int
    source: str
    kind: str
    probability: float


class DraftToken(NamedTuple):
    """The proposals for one position, best first. Only the best is sent, but all are scored."""

    candidates: list[RatedProposal]
    # The token and those that the grammar forces after it. Empty if the token ends the answer,
    # since nothing is sampled after it.
    rows: list[int]
    # The probability that this token and all before it are accepted.
    probability: float

    @property
    def best(self) -> RatedProposal:
        return self.candidates[0]


class _TimeBudget:
    """Compares the time that a costly source saves with the time that it takes."""

    def __init__(self) -> None:
        self._balance_s = 0.0
        self._allowance_s = 0.0

    def may_ask(self, costs: MarginalCosts, *, first: bool) -> bool:
        if self._balance_s >= -_PROBE_SHARE * costs.token_s:
            return True
        self._allowance_s += first * _PROBE_SHARE * costs.token_s
        return self._allowance_s > 0

    def record(self, earned_s: float, spent_s: float) -> None:
        self._balance_s += _SMOOTHING * (earned_s - spent_s - self._balance_s)
        self._allowance_s = min(0, self._allowance_s) - spent_s if self._balance_s < 0 else 0


class Proposer:
    def __init__(
        self,
        sources: Sequence[DraftSource],
        costly_source: DraftSource | None,
        tokenizer: Tokenizer,
    ) -> None:
        """`costly_source`, such as a draft model, is asked only while it saves time overall."""
        self.acceptance = Acceptance()
        self.source_names = [source.name for source in (*sources, costly_source) if source]
        self._sources = sources
        self._costly_source = costly_source
        self._budget = _TimeBudget()
        self._tokenizer = tokenizer

    def propose(
        self,
        context: DraftContext,
        grammar: GrammarMatcher | None,
        sampled: bool,
        costs: MarginalCosts,
    ) -> Iterator[DraftToken]:
        """Yields a token for each position until no source has a proposal. Advances `grammar`."""
        probability = 1.0
        while candidates := self._candidates(context, grammar, sampled, costs, probability):
            token = candidates[0].token
            probability *= candidates[0].probability
            tokens = [] if token in self._tokenizer.end_tokens else [token]
            if tokens and grammar:
                try:
                    tokens += grammar.follow(token)
                # The draft exceeded the grammar's limits, which must not fail the request.
                except RequestError:
                    return
            if not tokens or (grammar and grammar.complete):
                yield DraftToken(candidates, [], probability)
                return
            yield DraftToken(candidates, tokens, probability)
            context = context._replace(
                tokens=np.append(context.tokens, np.array(tokens, np.uint32)),
                answer=context.answer + b"".join(map(self._tokenizer.piece, tokens)),
            )

    def score(self, drafted: DraftToken, actual: int) -> None:
        for candidate in drafted.candidates:
            self.acceptance.observe(candidate.kind, candidate.token == actual)

    def _candidates(
        self,
        context: DraftContext,
        grammar: GrammarMatcher | None,
        sampled: bool,
        costs: MarginalCosts,
        path_probability: float,
    ) -> list[RatedProposal]:
        found = self._ask(self._sources, context, grammar, sampled)

        def expected_saving_s(candidates: list[RatedProposal]) -> float:
            probability = path_probability * max(
                (candidate.probability for candidate in candidates), default=0
            )
            return max(0, probability * costs.token_s - costs.row_s)

        could_pay = path_probability * costs.token_s > costs.row_s
        if (
            self._costly_source
            and could_pay
            and self._budget.may_ask(costs, first=path_probability == 1)
        ):
            started = time.perf_counter()
            more = found + self._ask([self._costly_source], context, grammar, sampled)
            self._budget.record(
                expected_saving_s(more) - expected_saving_s(found), time.perf_counter() - started
            )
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
        support = Counter(proposal.token for _, proposal in proposals)
        allowed = {token for token in support if not grammar or grammar.allows(token)}
        in_input = {token: context.in_input(token) for token in allowed}
        any_in_input = any(in_input.values())
        candidates = []
        for name, (token, prior, kind) in proposals:
            if token in allowed:
                agreement = (
                    "backed" if support[token] > 1 else "alone" if len(allowed) == 1 else "opposed"
                )
                relation, prior = _relation_to_input(prior, in_input[token], any_in_input)
                # Workers share their counts in ARCA under this key, so its words must not change.
                key = f"{name} {kind} {agreement} {relation} {'sampled' if sampled else 'greedy'}"
                candidates.append(
                    RatedProposal(token, name, key, self.acceptance.probability(key, prior))
                )
        return candidates


def _relation_to_input(
    prior: float, in_input: bool | None, any_in_input: bool
) -> tuple[str, float]:
    """Classifies a proposal by whether it continues a word of the input, and adjusts its prior."""
    if in_input is None:
        return "punctuation", prior
    if in_input:
        return "quoted", prior
    return ("outquoted", _NOT_IN_INPUT_DISCOUNT * prior) if any_in_input else ("unquoted", prior)
