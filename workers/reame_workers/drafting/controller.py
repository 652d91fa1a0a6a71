"""Decides how much of each draft to send: only what should save more time than it costs.

A right guess saves the step that its token would have needed; any guess costs its rows. Both are
weighed for the whole batch at once, since rows are priced together. Maximising one step's tokens
per second is a different rule, and a worse one: it turns down a guess that pays whenever the step
is already rich in forced tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reame_workers.drafting.step_cost import BatchShape, StepCost

# Savings are estimates, and the guesses that look best are those whose luck has been best.
_CAUTION = 0.97
_LEAST_OVERHEAD_SHARE = 0.5
_PROBE_ROWS = 8


class DraftOption(NamedTuple):
    """One guess. A sequence's offers come in order, each depending on all before it."""

    sequence: int
    rows: int
    depth: int
    # That this guess and all before it are right.
    probability: float
    # How many of the guesses after it should be right if it is.
    followers: float = 0


class MarginalCosts(NamedTuple):
    # What a sequence pays for a token in a step without drafts, and what one more row costs.
    token_s: float
    row_s: float

    def saving_s(self, option: DraftOption) -> float:
        """Its rows need not be computed later, and a step's overhead is spared: all of it at the
        end of a run of good guesses, but in the middle only a part, since that step would have
        served the followers too."""
        share = max(_LEAST_OVERHEAD_SHARE, 1 / (1 + option.followers))
        return option.rows * self.row_s + share * (self.token_s - self.row_s)


def marginal_costs(cost: StepCost, depths: Sequence[int]) -> MarginalCosts:
    """The prices for sequences that answer together at these depths."""
    plain = BatchShape(len(depths), len(depths), sum(depths), sum(depths))
    wider = plain.extended(_PROBE_ROWS, _PROBE_ROWS, sum(depths) // len(depths))
    plain_s, wider_s = cost.seconds([plain, wider]).tolist()
    return MarginalCosts(plain_s / len(depths), max(0.0, wider_s - plain_s) / _PROBE_ROWS)


def select(
    cost: StepCost,
    costs: MarginalCosts,
    batch: BatchShape,
    options: Sequence[DraftOption],
    room: int,
) -> list[DraftOption]:
    """The offers to take, within `room` rows."""
    # The sort is stable and chances only fall along a draft, so any prefix of it is sendable.
    ranked = sorted(options, key=lambda option: -option.probability)
    shapes, savings_s = [batch], [0.0]
    for option in ranked:
        if shapes[-1].rows + option.rows > batch.rows + room:
            break
        shapes.append(shapes[-1].extended(option.rows, 1, option.depth))
        savings_s.append(savings_s[-1] + option.probability * costs.saving_s(option))
    return ranked[: int(np.argmax(_CAUTION * np.array(savings_s) - cost.seconds(shapes)))]
