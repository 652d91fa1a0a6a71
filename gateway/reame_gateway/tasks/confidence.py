"""The chance that all of a row's guessed fields are right, and the chance that counts as sure."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from reame_gateway.learning.arrays import Flags, Floats
from reame_gateway.learning.calibration import Calibration, sure_threshold
from reame_gateway.tasks.guesses import Guess, HeldOut

# What the examples show does not hold for a row unlike all of them, so its confidence is cut.
_UNFAMILIAR = 0.5


class HeldOutRows(NamedTuple):
    confidence: Floats
    right: Flags


class Confidence:
    def __init__(
        self, held_out: Mapping[str, HeldOut], given: Mapping[str, Flags], precision: float
    ) -> None:
        """`given` says, for each field, which of the examples give it."""
        self._fields = {
            name: Calibration.fit(each.probability, each.right) for name, each in held_out.items()
        }
        count = len(next(iter(given.values())))
        product, right = np.ones(count), np.ones(count, bool)
        familiar, complete = np.ones(count, bool), np.any(list(given.values()), axis=0)
        for name, each in held_out.items():
            product[each.examples] *= self._fields[name](each.probability)
            right[each.examples] &= each.right
            familiar[each.examples] &= each.familiar
            untested = given[name].copy()
            untested[each.examples] = False
            complete &= ~untested
        # Fields are wrong together more often than their product says.
        self._row = Calibration.fit(product[complete], right[complete])
        confidence = self._row(product) * np.where(familiar, 1, _UNFAMILIAR)
        self.rows = HeldOutRows(confidence[complete], right[complete])
        self.threshold = max(sure_threshold(*self.rows, precision), min(_UNFAMILIAR, precision))
        # A row's test says nothing of a field that its example does not give, so each field must
        # also have a record that supports the precision by itself.
        self._proven = {
            name
            for name, each in held_out.items()
            if np.isfinite(sure_threshold(each.probability, each.right, precision))
        }

    def of(self, guesses: Mapping[str, Guess]) -> float:
        product = np.prod([self.of_field(name, it.probability) for name, it in guesses.items()])
        is_familiar = all(guess.is_familiar for guess in guesses.values())
        return float(self._row(np.asarray(product))) * (1 if is_familiar else _UNFAMILIAR)

    def of_field(self, name: str, probability: float) -> float:
        return float(self._fields[name](np.asarray(probability)))

    def is_sure(self, guesses: Mapping[str, Guess], confidence: float) -> bool:
        # An example's own confidence is the threshold, and rounding must not put its twin below.
        return confidence >= self.threshold - 1e-9 and self.proves(guesses)

    def proves(self, fields: Iterable[str]) -> bool:
        return self._proven.issuperset(fields)
