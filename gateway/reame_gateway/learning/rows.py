"""Rows as a model compares them: by meaning, by spelling, and by their other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Floats, Ints, unit_rows
from reame_gateway.learning.columns import Cells, ColumnEncoder, is_prose
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams

# What a row is about is clear by then, and n-grams take memory for every character.
_READ_CHARACTERS = 2000
# Enough examples to tell which n-grams are common, and what the columns hold.
_SAMPLE = 5000
# Larger tasks keep a smaller share of the n-grams, so that those take no more memory in all.
_ROWS_WITH_ALL_NGRAMS = 20_000


def row_text(cells: Cells) -> str:
    """The shortest cells come first, so that cutting a long description loses no title."""
    prose = (cell for name, cell in cells.items() if not name or is_prose(cell))
    return "\n".join(sorted(prose, key=lambda cell: (len(cell), cell)))[:_READ_CHARACTERS]


class Rows(NamedTuple):
    cells: Sequence[Cells]
    # The embedding of each `row_text`. Without an embedding model they have no dimensions.
    vectors: Floats

    def subset(self, indexes: Sequence[int] | Ints) -> "Rows":
        if np.array_equal(indexes, range(len(self.cells))):
            return self
        return Rows([self.cells[index] for index in indexes], self.vectors[list(indexes)])


@dataclass(frozen=True)
class EncodedRows:
    vectors: Floats
    ngrams: sparse.csr_array
    columns: Floats

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Ints) -> "EncodedRows":
        if np.array_equal(rows, range(len(self))):
            return self
        return EncodedRows(self.vectors[rows], self.ngrams[rows], self.columns[rows])


class RowEncoder:
    def __init__(self, examples: Rows, names: Rows, targets: sparse.csr_array) -> None:
        """`names` are the labels', which may be all the text that there is yet."""
        indexes = range(0, len(examples.cells), len(examples.cells) // _SAMPLE + 1)
        sample = examples.subset(indexes)
        texts = [row_text(cells) for cells in (*sample.cells, *names.cells)]
        self._ngrams = NgramVectorizer(
            count_ngrams(texts), len(examples.cells) // _ROWS_WITH_ALL_NGRAMS + 1
        )
        # A task's texts are all alike to an embedding model. Taking out their mean leaves what
        # tells them apart.
        total = np.concatenate([sample.vectors, names.vectors]).sum(axis=0, dtype=np.float32)
        self._centre = total / (len(texts) + 1)
        self.columns = ColumnEncoder(sample.cells, targets[np.array(indexes, int)])

    def __call__(self, rows: Rows) -> EncodedRows:
        ngrams = self._ngrams(list(map(row_text, rows.cells)))
        return EncodedRows(unit_rows(rows.vectors - self._centre), ngrams, self.columns(rows.cells))
