"""The chance that all of a row's guessed fields are right, and the chance that counts as sure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reame_gateway.learning.arrays import Flags, Floats
from reame_gateway.learning.calibration import Calibration, sure_threshold
from reame_gateway.tasks.examples import SPOT_CHECK_INTERVAL, Example, input_key, is_spot_check
from reame_gateway.tasks.guesses import Guess, HeldOut
from reame_gateway.tasks.plan import FieldPlan

# What the examples show does not hold for a row unlike all of them, so its confidence is cut by
# this factor. No threshold is lower.
_UNFAMILIAR = 0.5
# Many easy rows could make up for one that is a toss-up. But no single sure row may be wrong more
# than this many times as often as the precision allows: at 0.95, its confidence is at least 0.7.
_MOST_DOUBT = 6


class HeldOutRows(NamedTuple):
    confidence: Floats
    right: Flags


class Confidence:
    def __init__(
        self,
        held_out: Mapping[str, HeldOut],
        plans: Sequence[FieldPlan],
        examples: Sequence[Example],
        precision: float,
    ) -> None:
        self._fields = {
            name: Calibration.fit(each.probability, each.right) for name, each in held_out.items()
        }
        count = len(examples)
        product, right, familiar = np.ones(count), np.ones(count, bool), np.ones(count, bool)
        # Whether an example has been tested in every field that it gives.
        complete = np.ones(count, bool)
        for plan in plans:
            each = held_out[plan.field.name]
            product[each.examples] *= self._fields[plan.field.name](each.probability)
            right[each.examples] &= each.right
            familiar[each.examples] &= each.familiar
            complete[np.setdiff1d(np.array(plan.known, int), each.examples)] = False
        # Fields are wrong together more often than their product says.
        self._row = Calibration.fit(product[complete], right[complete])
        # By the rule of succession, a few tests cannot show that a row is almost certainly right.
        tested = int(complete.sum())
        self._ceiling = (tested + 1) / (tested + 2)
        confidence = self._of_rows(product, familiar)
        self.rows = HeldOutRows(confidence[complete], right[complete])
        threshold = sure_threshold(*self.rows, precision)
        # The escalation model sees the unsure rows and only a sample of the sure ones, so its
        # examples are harder than the inputs are. Each of that sample stands for those left out.
        sampled = (confidence >= threshold) & np.array(list(map(_is_sampled, examples)), bool)
        weights = np.where(sampled, SPOT_CHECK_INTERVAL, 1.0)[complete]
        least = max(_UNFAMILIAR, 1 - _MOST_DOUBT * (1 - precision))
        self.threshold = max(sure_threshold(*self.rows, precision, weights), least)
        # A row's test says nothing of a field that its example does not give, so each field must
        # also have a record that supports the precision by itself.
        self._proven = {
            plan.field.name
            for plan in plans
            if _is_proven(plan, held_out[plan.field.name], precision)
        }

    def of(self, guesses: Mapping[str, Guess]) -> float:
        product = np.prod([self.of_field(name, it.probability) for name, it in guesses.items()])
        is_familiar = all(guess.is_familiar for guess in guesses.values())
        return float(self._of_rows(np.asarray(product), np.asarray(is_familiar)))

    def _of_rows(self, products: Floats, familiar: Flags) -> Floats:
        return np.asarray(self._ceiling * self._row(products) * np.where(familiar, 1, _UNFAMILIAR))

    def of_field(self, name: str, probability: float) -> float:
        return float(self._fields[name](np.asarray(probability)))

    def is_sure(self, guesses: Mapping[str, Guess], confidence: float) -> bool:
        # An example's own confidence is the threshold, and rounding must not put its twin below.
        is_familiar = all(guess.is_familiar for guess in guesses.values())
        return confidence >= self.threshold - 1e-9 and is_familiar and self.proves(guesses)

    def proves(self, fields: Iterable[str]) -> bool:
        return self._proven.issuperset(fields)


def _is_sampled(example: Example) -> bool:
    return example.author == "model" and is_spot_check(input_key(example.input))


def _is_proven(plan: FieldPlan, record: HeldOut, precision: float) -> bool:
    threshold = sure_threshold(record.probability, record.right, precision)
    return bool(np.isfinite(threshold)) and not plan.is_constant
