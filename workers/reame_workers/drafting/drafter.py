"""The engine's interface to drafting: it makes drafts for a batch, and records how they did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from reame.protocol.jobs import Sampling
from reame.protocol.stats import SourceCounters
from reame_workers.drafting.backoff import Backoff
from reame_workers.drafting.controller import DraftOption, MarginalCosts, marginal_costs, select
from reame_workers.drafting.proposer import DraftToken, Proposer
from reame_workers.drafting.source import DraftContext
from reame_workers.drafting.step_cost import BatchShape, StepCost
from reame_workers.grammar.matcher import GrammarMatcher
from reame_workers.tokens import Tokens

# Drafting goes on somewhat below break-even, because a row that fills a kernel's tile is almost
# free.
_STOP_SHARE = 0.5
_MIN_PROBABILITY = 0.1


class Draftable(Protocol):
    """What the drafter reads from a sequence."""

    tokens: Tokens
    sampling: Sampling
    grammar: GrammarMatcher | None

    @property
    def tokens_left(self) -> int: ...

    @property
    def known_tokens(self) -> list[int] | None:
        """The rest of the answer, if the job gives it. None if the model must write it."""

    def draft_context(self) -> DraftContext: ...


class PlannedRows(NamedTuple):
    """One sequence's part of the next batch, before drafts are added."""

    sequence: Draftable
    # How many of its tokens already have KV.
    computed: int
    rows: int
    samples: bool


@dataclass
class Draft:
    tokens: list[DraftToken] = field(default_factory=list)
    # How many of them go into the batch.
    sent: int = 0
    # For a scoring job, the given tokens that come next. They are sent in place of drafts.
    known: list[int] = field(default_factory=list)

    @property
    def rows(self) -> list[list[int]]:
        """The rows for each position. Only the last row of each position needs logits."""
        drafted = [token.rows for token in self.tokens[: self.sent]]
        return drafted or [[token] for token in self.known]


class Drafter:
    def __init__(self, proposer: Proposer, cost: StepCost, max_rows: int) -> None:
        """`max_rows` bounds one sequence's draft."""
        self.proposer = proposer
        self._cost = cost
        self._max_rows = max_rows
        self.counters = {name: SourceCounters() for name in proposer.source_names}
        self._backoff = Backoff()
        self._shape = BatchShape()
        self.costs = MarginalCosts(0, 0)
        self.rows_sent = 0

    def draft(self, batch: Sequence[PlannedRows], room: int) -> list[Draft]:
        """Makes a draft for each sequence of the batch, with at most `room` rows in all."""
        drafts, shape = [Draft() for _ in batch], BatchShape()
        depths = {}
        for number, (sequence, computed, rows, samples) in enumerate(batch):
            shape = shape.joined(rows, samples, computed)
            if samples and (remaining := sequence.known_tokens) is not None:
                known = drafts[number].known = remaining[:-1][: max(0, room)]
                shape = shape.extended(len(known), len(known), len(sequence.tokens))
                room -= len(known)
            elif samples:
                depths[number] = len(sequence.tokens)
        taken: list[DraftOption] = []
        if depths and self._asks_sources(batch):
            self.costs = marginal_costs(self._cost, list(depths.values()))
            options: list[DraftOption] = []
            for number, depth in depths.items():
                drafts[number].tokens = self._propose(batch[number].sequence)
                options += _options(number, depth, drafts[number].tokens)
            taken = select(self._cost, self.costs, shape, options, room) if options else []
            self._backoff.record(len(depths), len(taken))
        for option in taken:
            draft = drafts[option.sequence]
            self.counters[draft.tokens[draft.sent].best.source].proposed += 1
            draft.sent += 1
            shape = shape.extended(option.rows, 1, option.depth)
        self._shape, self.rows_sent = shape, sum(option.rows for option in taken)
        return drafts

    def observe_step(self, seconds: float) -> None:
        """Notes how long the batch that was last drafted took."""
        if self.proposer.source_names:
            self._cost.observe(self._shape, seconds)

    def check(self, draft: Draft, position: int, actual: int) -> list[int]:
        """Returns the position's rows if they were sent and match the sampled token.

        Tokens that were not sent are scored too. That costs nothing, and it lets drafting resume
        when it becomes profitable again.
        """
        if position >= len(draft.tokens):
            return draft.known[position : position + 1]
        drafted = draft.tokens[position]
        self.proposer.score(drafted, actual)
        right, counters = drafted.best.token == actual, self.counters[drafted.best.source]
        if position >= draft.sent:
            counters.withheld += 1
            counters.withheld_right += right
            return []
        counters.accepted += right
        return drafted.rows if right else []

    def _asks_sources(self, batch: Sequence[PlannedRows]) -> bool:
        # A prompt or a forced token starts something new, which may well be predictable.
        starts_anew = any(planned.rows > 1 for planned in batch)
        return bool(self.proposer.source_names) and (starts_anew or not self._backoff.skips_step())

    def _propose(self, sequence: Draftable) -> list[DraftToken]:
        context = sequence.draft_context()
        grammar = sequence.grammar and sequence.grammar.copy()
        sampled = sequence.sampling.temperature > 0
        break_even = self.costs.row_s / self.costs.token_s
        # The last token that the limit allows needs no row, since nothing is sampled after it.
        room, tokens = min(self._max_rows, sequence.tokens_left - 1), []
        for token in self.proposer.propose(context, grammar, sampled, self.costs):
            room -= len(token.rows)
            tokens.append(token if room >= 0 else token._replace(rows=[]))
            if room <= 0 or token.probability < max(_STOP_SHARE * break_even, _MIN_PROBABILITY):
                break
        return tokens


def _options(sequence: int, depth: int, tokens: list[DraftToken]) -> Iterator[DraftOption]:
    sendable = [token for token in tokens if token.rows and token.probability > 0]
    later = sum(token.probability for token in sendable)
    for token in sendable:
        later -= token.probability
        yield DraftOption(
            sequence, len(token.rows), depth, token.probability, later / token.probability
        )
