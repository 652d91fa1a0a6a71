"""The numbers, dates and categories in a row's columns, as distances between rows."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.ngrams import folded

Cells = Mapping[str, str]

# Digits with their separators, between signs, brackets or currency symbols.
_NUMBER = re.compile(r"([^\w.,]{0,4})([.,]?\d[\d.,'\s]{0,30})([^\w.,]{0,4})")
# Accounts write a negative number in brackets, or with the minus after it.
_NEGATIVE = re.compile(r"[-−–(]")
_DATE = re.compile(r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})(?:[T ][\d:.+Z-]+)?")
# Where the year, the month and the day stand. A column takes the order that fits most of it.
_DATE_ORDERS = ((0, 1, 2), (2, 1, 0), (2, 0, 1))
# A column is of a kind if this share of its filled cells is.
_MOSTLY = 0.9
_MAX_FEATURES = 32
_RELEVANCE_BINS = 8
# The distance that all features together span, and the part of it that they get whatever they
# explain alone: two of them may matter only together.
_TOTAL_WEIGHT, _SHARED_WEIGHT = 4.0, 0.5


def is_prose(cell: str) -> bool:
    """Whether a cell is worth reading as text, rather than only as a number or a date."""
    return not (_NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


class _Feature(NamedTuple):
    column: str
    # NaN for a cell that it cannot read.
    read: Callable[[str], float]
    # The examples' values in order, for a quantity. None for a category.
    ranked: Floats | None = None

    def values(self, rows: Sequence[Cells]) -> Floats:
        """A quantity's rank from 0 to 1, or a category's number. -1 for a missing cell."""
        values = np.array([self.read(row.get(self.column, "")) for row in rows])
        missing = np.isnan(values)
        if self.ranked is not None:
            values = np.searchsorted(self.ranked, values) / len(self.ranked)
        return np.where(missing, -1, values)


class ColumnEncoder:
    def __init__(self, rows: Sequence[Cells], targets: sparse.csr_array) -> None:
        """Weighs each column by how much it explains of `targets`, which has a row for each."""
        names = sorted({name for row in rows for name in row if name})
        features = [feature for name in names for feature in _features_of(name, rows)]
        relevance = np.array([_relevance(each, rows, targets) for each in features])
        kept = np.argsort(-relevance, kind="stable")[:_MAX_FEATURES]
        self._features = [features[index] for index in kept]
        shares = relevance[kept] / max(relevance[kept].sum(), 0.25)
        self._weights = _TOTAL_WEIGHT * shares + _SHARED_WEIGHT / max(1, len(kept))

    def __call__(self, rows: Sequence[Cells]) -> Floats:
        values = [feature.values(rows) for feature in self._features]
        return np.array(values, np.float32).reshape(len(values), len(rows)).T

    def distances(self, first: Floats, second: Floats) -> Floats:
        """Between each encoded row of `first` and each of `second`."""
        total = np.zeros((len(first), len(second)), np.float32)
        for index, weight in enumerate(self._weights):
            # Two categories are a whole number apart, and so count as far as can be.
            gaps = np.abs(first[:, index, None] - second[:, index])
            total += np.float32(weight) * np.minimum(gaps, 1, out=gaps)
        return total


def _features_of(column: str, rows: Sequence[Cells]) -> Iterator[_Feature]:
    cells = [row[column] for row in rows if column in row]

    def quantity(read: Callable[[str], float]) -> _Feature:
        values = np.array(list(map(read, cells)))
        return _Feature(column, read, np.sort(values[~np.isnan(values)]))

    def filled(feature: _Feature) -> int:
        return 0 if feature.ranked is None else len(feature.ranked)

    days = max((quantity(_day_reader(order)) for order in _DATE_ORDERS), key=filled)
    if filled(days) >= _MOSTLY * len(cells):
        yield days
        yield _Feature(column, lambda cell: days.read(cell) % 7)
        yield _Feature(column, lambda cell: _month_of(days.read(cell)))
        return
    if filled(numbers := quantity(_number_reader(cells))) >= _MOSTLY * len(cells):
        yield numbers
    counts = Counter(map(folded, cells))
    if 1 < len(counts) + (len(cells) < len(rows)) <= len(cells) / 2:
        codes = {category: code for code, category in enumerate(counts)}
        yield _Feature(column, lambda cell: codes.get(folded(cell), math.nan))


def _day_reader(order: tuple[int, int, int]) -> Callable[[str], float]:
    def read(cell: str) -> float:
        if (parts := _DATE.fullmatch(cell)) and (order[0] or len(parts[1]) == 4):
            year, month, day = (int(parts[place + 1]) for place in order)
            with contextlib.suppress(ValueError):
                return date(year + 2000 if year < 100 else year, month, day).toordinal()
        return math.nan

    return read


def _month_of(day: float) -> float:
    return day if math.isnan(day) else date.fromordinal(int(day)).month


def _number_reader(cells: Sequence[str]) -> Callable[[str], float]:
    """The decimal mark is the one that more of the column has before other than three digits."""
    marks = Counter(m[1] for cell in cells if (m := re.search(r"([.,])(\d\d?|\d{4,})\D*$", cell)))
    mark = "," if marks[","] > marks["."] else "."

    def read(cell: str) -> float:
        if parts := _NUMBER.fullmatch(cell):
            with contextlib.suppress(ValueError):
                size = float(re.sub(rf"[^\d{mark}]", "", parts[2]).replace(mark, "."))
                return -size if _NEGATIVE.search(parts[1] + parts[3]) else size
        return math.nan

    return read


def _relevance(feature: _Feature, rows: Sequence[Cells], targets: sparse.csr_array) -> float:
    """The share of the targets' variance that the feature explains, less what chance would."""
    values = feature.values(rows)
    binned = values if feature.ranked is None else np.floor(values * _RELEVANCE_BINS)
    _, group_of, sizes = np.unique(binned, return_inverse=True, return_counts=True)
    count = len(rows)
    sums = sparse.csr_array((np.ones(count), (group_of, np.arange(count)))) @ targets
    overall = np.square(targets.sum(axis=0)).sum() / count
    explained = (sums.power(2).sum(axis=1) / sizes).sum() - overall
    variance = max(targets.power(2).sum() - overall, 1e-9)
    return max(0.0, float(explained / variance - (len(sizes) - 1) / max(1, count - 1)))
