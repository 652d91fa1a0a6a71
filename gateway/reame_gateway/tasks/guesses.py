"""What each way of filling in a field gives: a guess for a new row, and its record on examples."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from reame_gateway.learning.arrays import Flags, Floats, Ints
from reame_gateway.tasks.examples import Example
from reame_gateway.tasks.field import value_key

Method = Literal["label", "tags", "span", "model"]


class Guess(NamedTuple):
    value: Any
    # That it is right, before calibration.
    probability: float
    # Whether the row resembles any example.
    is_familiar: bool = True
    # The likeliest labels, the likeliest first.
    candidates: Sequence[Any] = ()


class HeldOut(NamedTuple):
    """One field's guesses for examples that it had not learned from."""

    method: Method
    examples: Ints
    values: Sequence[Any]
    probability: Floats
    familiar: Flags
    right: Flags

    @classmethod
    def of(
        cls, method: Method, name: str, guesses: dict[int, Guess], examples: Sequence[Example]
    ) -> "HeldOut":
        """`guesses` are by the index of their example."""
        right = [
            value_key(guess.value) == value_key(examples[index].values[name])
            for index, guess in guesses.items()
        ]
        return cls(
            method,
            np.array(list(guesses), int),
            [guess.value for guess in guesses.values()],
            np.array([guess.probability for guess in guesses.values()], float),
            np.array([guess.is_familiar for guess in guesses.values()], bool),
            np.array(right, bool),
        )

    @property
    def accuracy(self) -> float | None:
        return float(self.right.mean()) if len(self.right) else None
