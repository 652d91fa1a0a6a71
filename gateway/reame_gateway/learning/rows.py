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
# An n-gram that this share of the rows has is faster to multiply in a dense matrix.
_DENSE_FREQUENCY = 0.02
_DENSE_FROM_ROWS = 256


def row_text(cells: Cells) -> str:
    """The shortest cells come first, so that cutting a long description loses no title."""
    prose = (cell for name, cell in cells.items() if not name or is_prose(cell))
    return "\n".join(sorted(prose, key=lambda cell: (len(cell), cell)))[:_READ_CHARACTERS]


class Rows(NamedTuple):
    cells: Sequence[Cells]
    # The embedding of each `row_text`. Without an embedding model they have no dimensions.
    vectors: Floats

    def subset(self, indexes: Sequence[int]) -> "Rows":
        """Takes distinct indexes in order, so that all of them need no copy."""
        if len(indexes) == len(self.cells):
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
        return EncodedRows(self.vectors[rows], self.ngrams[rows], self.columns[rows])


class RowEncoder:
    def __init__(self, centre: Floats, ngrams: NgramVectorizer, columns: ColumnEncoder) -> None:
        # A task's texts are all alike to an embedding model. Taking out their mean leaves what
        # tells them apart.
        self._centre = centre
        self._ngrams = ngrams
        self.columns = columns

    @classmethod
    def fit(
        cls, examples: Rows, names: Rows, targets: sparse.csr_array
    ) -> tuple["RowEncoder", EncodedRows]:
        """Returns the examples encoded too. `names` are the labels', which may be all there is."""
        counts = count_ngrams([row_text(cells) for cells in (*examples.cells, *names.cells)])
        centre = (examples.vectors.sum(axis=0) + names.vectors.sum(axis=0)) / (counts.shape[0] + 1)
        encoder = cls(centre, NgramVectorizer(counts), ColumnEncoder(examples.cells, targets))
        counts.resize(len(examples.cells), counts.shape[1])
        return encoder, encoder._encode(examples, counts)

    def __call__(self, rows: Rows) -> EncodedRows:
        return self._encode(rows, count_ngrams(list(map(row_text, rows.cells))))

    def _encode(self, rows: Rows, counts: sparse.csr_array) -> EncodedRows:
        vectors = unit_rows(rows.vectors - self._centre)
        return EncodedRows(vectors, self._ngrams.weigh(counts), self.columns(rows.cells))


def ngram_cosines(queries: sparse.csr_array, by_ngram: sparse.csr_array) -> Floats:
    """`by_ngram` holds the other rows transposed, which makes it an inverted index."""
    if queries.shape[0] < _DENSE_FROM_ROWS:
        return np.asarray((queries @ by_ngram).toarray())
    is_common = np.diff(by_ngram.indptr) > _DENSE_FREQUENCY * by_ngram.shape[1]
    cosines = (queries[:, ~is_common] @ by_ngram[~is_common]).toarray()
    cosines += queries[:, is_common].toarray() @ by_ngram[is_common].toarray()
    return np.asarray(cosines)
