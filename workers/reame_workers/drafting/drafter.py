"""Drafting as the engine sees it: drafts for a batch, and afterwards the news of how they did."""

from collections.abc import Iterator
from collections.abc import Sequence as SequenceOf
from dataclasses import dataclass, field

import numpy as np

from reame.protocol.jobs import Score
from reame.protocol.stats import SourceCounters
from reame_workers.drafting.controller import DraftOption, MarginalCosts, marginal_costs, select
from reame_workers.drafting.proposer import DraftToken, Proposer
from reame_workers.drafting.source import DraftContext
from reame_workers.drafting.step_cost import BatchShape, StepCost
from reame_workers.engine.scheduler import BatchItem
from reame_workers.engine.sequence import Sequence

# Guesses a little below break-even are still made: one may fill a tile of rows almost for free.
_GIVE_UP_SHARE = 0.5
_LEAST_CHANCE = 0.1


@dataclass
class Draft:
    guesses: list[DraftToken] = field(default_factory=list)
    # How many of them go into the batch.
    sent: int = 0
    # In their place, tokens that are known to come next.
    dictated: list[int] = field(default_factory=list)

    @property
    def rows(self) -> list[list[int]]:
        """What is sent for each position. Only the last row of each needs logits."""
        guessed = [guess.tokens for guess in self.guesses[: self.sent]]
        return guessed or [[token] for token in self.dictated]


class Drafter:
    def __init__(self, proposer: Proposer, cost: StepCost, max_rows: int) -> None:
        """`max_rows` bounds one sequence's draft."""
        self.proposer = proposer
        self._cost = cost
        self._max_rows = max_rows
        self.counters = {name: SourceCounters() for name in proposer.source_names}
        self._shape = BatchShape()
        self.costs = MarginalCosts(0, 0)
        self.rows_sent = 0

    def draft(self, batch: SequenceOf[BatchItem], room: int) -> list[Draft]:
        """A draft for each work, taking at most `room` rows together."""
        drafts, shape = [Draft() for _ in batch], BatchShape()
        depths = {}
        for number, (sequence, lease, rows, samples) in enumerate(batch):
            shape = shape.joined(rows, samples, lease.length)
            if samples and isinstance(sequence.job, Score):
                known = drafts[number].dictated = sequence.dictated[:-1][: max(0, room)]
                shape = shape.extended(len(known), len(known), len(sequence.tokens))
                room -= len(known)
            elif samples:
                depths[number] = len(sequence.tokens)
        taken: list[DraftOption] = []
        if depths and self.proposer.source_names:
            self.costs = marginal_costs(self._cost, list(depths.values()))
            options: list[DraftOption] = []
            for number, depth in depths.items():
                drafts[number].guesses = self._guess(batch[number].sequence)
                options += _options(number, depth, drafts[number].guesses)
            taken = select(self._cost, self.costs, shape, options, room) if options else []
        for option in taken:
            draft = drafts[option.sequence]
            self.counters[draft.guesses[draft.sent].best.source].proposed += 1
            draft.sent += 1
            shape = shape.extended(option.rows, 1, option.depth)
        self._shape, self.rows_sent = shape, sum(option.rows for option in taken)
        return drafts

    def timed(self, seconds: float) -> None:
        """Notes how long the batch that was last drafted took."""
        if self.proposer.source_names:
            self._cost.observe(self._shape, seconds)

    def check(self, draft: Draft, position: int, actual: int) -> list[int]:
        """Returns the guess's rows if they were sent and are right. Unsent guesses are scored too:
        it is free, and it is how drafting comes back after it has stopped paying."""
        if position >= len(draft.guesses):
            return draft.dictated[position : position + 1]
        guess = draft.guesses[position]
        self.proposer.score(guess, actual)
        right, counters = guess.best.token == actual, self.counters[guess.best.source]
        if position >= draft.sent:
            counters.withheld += 1
            counters.withheld_right += right
            return []
        counters.accepted += right
        return guess.tokens if right else []

    def _guess(self, sequence: Sequence) -> list[DraftToken]:
        context = DraftContext(
            np.array(sequence.tokens, np.uint32),
            sequence.answer_tail,
            sequence.job.salt,
            sequence.prediction,
            sequence.input_words,
        )
        grammar = sequence.grammar and sequence.grammar.copy()
        sampled = sequence.sampling.temperature > 0
        break_even = self.costs.row_s / self.costs.token_s
        # The row before the last token that is allowed already gives that token.
        room, guesses = min(self._max_rows, sequence.tokens_left - 1), []
        for guess in self.proposer.guesses(context, grammar, sampled, self.costs):
            room -= len(guess.tokens)
            guesses.append(guess if room >= 0 else guess._replace(tokens=[]))
            if room <= 0 or guess.probability < max(_GIVE_UP_SHARE * break_even, _LEAST_CHANCE):
                break
        return guesses


def _options(sequence: int, depth: int, guesses: list[DraftToken]) -> Iterator[DraftOption]:
    sendable = [guess for guess in guesses if guess.tokens and guess.probability > 0]
    later = sum(guess.probability for guess in sendable)
    for guess in sendable:
        later -= guess.probability
        yield DraftOption(
            sequence, len(guess.tokens), depth, guess.probability, later / guess.probability
        )
