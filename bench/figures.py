"""Measured values, and the table that compares them across arms and rounds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bench.client import Answer
from reame.text.terminal import format_table

_LOWER_IS_BETTER, _HIGHER_IS_BETTER = ("s", "ms"), ("tok/s", "op/s", "texts/s")


class Figure(NamedTuple):
    name: str
    value: float
    unit: str


def timings(answers: Sequence[Answer], scores: Sequence[float] | None = None) -> list[Figure]:
    """The first request, the whole run, and the mean of the second half."""
    seconds = [answer.seconds for answer in answers]
    figures = [
        Figure("first", seconds[0], "s"),
        Figure("whole run", sum(seconds), "s"),
        Figure("warm", statistics.mean(seconds[len(seconds) // 2 :]), "s"),
        Figure("answer length", statistics.mean(answer.tokens for answer in answers), "tokens"),
    ]
    if scores:
        figures.append(Figure("accuracy", 100 * statistics.mean(scores), "%"))
        figures.append(
            Figure("accuracy, warm", 100 * statistics.mean(scores[len(scores) // 2 :]), "%")
        )
    return figures


class Comparison:
    def __init__(self, title: str) -> None:
        self._title = title
        self._values: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
        self._arms: dict[str, None] = {}

    def add(self, arm: str, figures: Sequence[Figure]) -> None:
        self._arms[arm] = None
        for name, value, unit in figures:
            self._values[name, unit].setdefault(arm, []).append(value)

    def __str__(self) -> str:
        """Medians over the rounds. A ratio says how many times faster the first arm was."""
        rows = [[self._title, *self._arms]]
        for (name, unit), by_arm in self._values.items():
            medians = {arm: statistics.median(values) for arm, values in by_arm.items()}
            first, *others = (medians.get(arm) for arm in self._arms)
            cells = [_cell(first, unit, None), *(_cell(other, unit, first) for other in others)]
            rows.append([f"  {name}", *cells])
        return format_table(rows)


def _cell(value: float | None, unit: str, baseline: float | None) -> str:
    if value is None:
        return "-"
    text = f"{value:,.0f} {unit}" if value >= 1000 else f"{value:.4g} {unit}"
    if baseline and value and unit in _LOWER_IS_BETTER + _HIGHER_IS_BETTER:
        text += f" ({value / baseline if unit in _LOWER_IS_BETTER else baseline / value:.2f}x)"
    return text.rstrip()
