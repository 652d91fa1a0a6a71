"""Decides how much of each draft to verify: only what should save more time than it costs.

An accepted token saves the step that it would have needed, and every draft token costs its rows.
The two are compared for the whole batch, because the cost of a row depends on the other rows.
Maximising one step's tokens per second would be worse: it rejects profitable drafts whenever the
step already has many forced tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reame_workers.drafting.step_cost import BatchShape, StepCost

# Choosing the options with the best estimates overstates their savings, so discount them a little.
_SAVINGS_DISCOUNT = 0.97
_LEAST_OVERHEAD_SHARE = 0.5
_PROBE_ROWS = 8


class DraftOption(NamedTuple):
    """One draft token. It is useful only if all the earlier ones of its sequence are accepted."""

    sequence: int
    rows: int
    depth: int
    # The probability that this token and all before it are accepted.
    probability: float
    # The expected number of later tokens that are accepted if this one is.
    followers: float = 0


class MarginalCosts(NamedTuple):
    # The time for each token in a step without drafts, and the time that one more row adds.
    token_s: float
    row_s: float

    def saving_s(self, option: DraftOption) -> float:
        """The time saved if the token is accepted.

        Its rows need not be computed later. The last token of an accepted run also saves a whole
        step's overhead. An earlier one saves only part, since that step would have verified its
        followers too.
        """
        share = max(_LEAST_OVERHEAD_SHARE, 1 / (1 + option.followers))
        return option.rows * self.row_s + share * (self.token_s - self.row_s)


def marginal_costs(cost: StepCost, depths: Sequence[int]) -> MarginalCosts:
    """The marginal costs when sequences of these lengths are decoded together."""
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
    """The options to verify, within `room` rows."""
    # Probabilities only fall along a draft and the sort is stable, so every prefix of this list is
    # a valid selection.
    ranked = sorted(options, key=lambda option: -option.probability)
    shapes, savings_s = [batch], [0.0]
    for option in ranked:
        if shapes[-1].rows + option.rows > batch.rows + room:
            break
        shapes.append(shapes[-1].extended(option.rows, 1, option.depth))
        savings_s.append(savings_s[-1] + option.probability * costs.saving_s(option))
    return ranked[: int(np.argmax(_SAVINGS_DISCOUNT * np.array(savings_s) - cost.seconds(shapes)))]
