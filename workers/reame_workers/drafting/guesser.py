"""Asks the sources for a sequence's next tokens, and keeps score of how they do."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reame.errors import RequestError
from reame_workers.backends.protocol import Tokenizer
from reame_workers.drafting.acceptance import Acceptance
from reame_workers.drafting.controller import Prices
from reame_workers.drafting.source import Context, Source
from reame_workers.engine.grammar import Guide

# A source that costs more than it brings is still asked this rarely, to notice a change.
_PROBE_SHARE = 0.01
_SMOOTHING = 0.05
# What is left of the prior of a word that the input lacks, if it has a rival's.
_OUTQUOTED_SHARE = 0.3


class Candidate(NamedTuple):
    token: int
    source: str
    kind: str
    chance: float


class Guess(NamedTuple):
    """The best candidate for one position, and its rivals, which are scored all the same."""

    candidates: list[Candidate]
    # The rows to send: the token, and what the grammar forces after it. Empty if it would end the
    # answer, since the row before it already tells that.
    tokens: list[int]
    # That this guess and all before it are right.
    chance: float

    @property
    def best(self) -> Candidate:
        return self.candidates[0]


class _Account:
    """What a source's proposals earn against the time that making them takes: a model's is real."""

    def __init__(self) -> None:
        self._balance_s = 0.0
        self._allowance_s = 0.0

    def may_ask(self, prices: Prices, *, first: bool) -> bool:
        if self._balance_s >= -_PROBE_SHARE * prices.token_s:
            return True
        self._allowance_s += first * _PROBE_SHARE * prices.token_s
        return self._allowance_s > 0

    def settle(self, earned_s: float, spent_s: float) -> None:
        self._balance_s += _SMOOTHING * (earned_s - spent_s - self._balance_s)
        self._allowance_s = min(0, self._allowance_s) - spent_s if self._balance_s < 0 else 0


class Guesser:
    def __init__(
        self, sources: Sequence[Source], costly: Source | None, tokenizer: Tokenizer
    ) -> None:
        """`costly` is a source that takes real time, and is asked only while that pays."""
        self.acceptance = Acceptance()
        self.source_names = [source.name for source in (*sources, costly) if source]
        self._sources = sources
        self._costly = costly
        self._account = _Account()
        self._tokenizer = tokenizer

    def guesses(
        self, context: Context, guide: Guide | None, sampled: bool, prices: Prices
    ) -> Iterator[Guess]:
        """One position after another, for as long as any source has an idea. It uses up `guide`."""
        chance = 1.0
        while candidates := self._candidates(context, guide, sampled, prices, chance):
            token = candidates[0].token
            chance *= candidates[0].chance
            tokens = [] if token in self._tokenizer.end_tokens else [token]
            if tokens and guide:
                try:
                    tokens += guide.follow(token)
                except RequestError:  # Past the grammar's limits, which is no fault of the request.
                    return
            if not tokens or (guide and guide.complete):
                yield Guess(candidates, [], chance)
                return
            yield Guess(candidates, tokens, chance)
            context = context._replace(
                tokens=np.append(context.tokens, np.array(tokens, np.uint32)),
                answer=context.answer + b"".join(map(self._tokenizer.piece, tokens)),
            )

    def score(self, guess: Guess, actual: int) -> None:
        for candidate in guess.candidates:
            self.acceptance.observe(candidate.kind, candidate.token == actual)

    def _candidates(
        self, context: Context, guide: Guide | None, sampled: bool, prices: Prices, reach: float
    ) -> list[Candidate]:
        found = self._ask(self._sources, context, guide, sampled)

        def worth_s(candidates: list[Candidate]) -> float:
            chance = reach * max((candidate.chance for candidate in candidates), default=0)
            return max(0, chance * prices.token_s - prices.row_s)

        could_pay = reach * prices.token_s > prices.row_s
        if self._costly and could_pay and self._account.may_ask(prices, first=reach == 1):
            started = time.perf_counter()
            more = found + self._ask([self._costly], context, guide, sampled)
            self._account.settle(worth_s(more) - worth_s(found), time.perf_counter() - started)
            found = more
        return sorted(found, key=lambda candidate: -candidate.chance)

    def _ask(
        self, sources: Sequence[Source], context: Context, guide: Guide | None, sampled: bool
    ) -> list[Candidate]:
        proposals = [(source.name, each) for source in sources for each in source.propose(context)]
        backers = Counter(proposal.token for _, proposal in proposals)
        allowed = {token for token in backers if not guide or guide.allows(token)}
        quotes = {token: context.quotes(token) for token in allowed}
        any_quotes = any(quotes.values())
        candidates = []
        for name, (token, prior, kind) in proposals:
            if token in allowed:
                company = (
                    "backed" if backers[token] > 1 else "alone" if len(allowed) == 1 else "opposed"
                )
                standing, prior = _by_the_input(prior, quotes[token], any_quotes)
                key = f"{name} {kind} {company} {standing} {'sampled' if sampled else 'greedy'}"
                candidates.append(Candidate(token, name, key, self.acceptance.chance(key, prior)))
        return candidates


def _by_the_input(prior: float, quotes: bool | None, any_quotes: bool) -> tuple[str, float]:
    """How a proposal stands to the input, and its prior in that light."""
    if quotes is None:
        return "punctuation", prior
    if quotes:
        return "quoted", prior
    return ("outquoted", _OUTQUOTED_SHARE * prior) if any_quotes else ("unquoted", prior)
