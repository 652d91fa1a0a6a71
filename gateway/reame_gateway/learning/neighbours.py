"""Examples kept for comparing new rows with, in a third of the memory that they take as floats."""

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.rows import EncodedRows

# An n-gram that this share of the rows has is faster to multiply in a dense matrix, if there are
# many rows to compare.
_DENSE_FREQUENCY, _DENSE_FROM_ROWS = 0.04, 256


class NgramIndex:
    """An inverted index of at most 65,536 rows. A weight is a byte, with a scale for each row."""

    def __init__(self, rows: sparse.csr_array) -> None:
        self._ngrams = np.flatnonzero(np.bincount(rows.indices)).astype(np.int32)
        by_ngram = rows[:, self._ngrams].T.tocsr()
        self._scales = np.full(rows.shape[0], 1e-6, np.float32)
        np.maximum.at(self._scales, by_ngram.indices, by_ngram.data / 255)
        self._weights = np.rint(by_ngram.data / self._scales[by_ngram.indices]).astype(np.uint8)
        self._rows, self._starts = by_ngram.indices.astype(np.uint16), by_ngram.indptr

    def products(self, queries: sparse.csr_array) -> Floats:
        """A row for each query, and a column for each indexed row."""
        if queries.shape[0] == 1 and len(self._ngrams):
            return np.asarray(self._products_of_one(queries)[None] * self._scales, np.float32)
        layout = self._weights.astype(np.float32), self._rows.astype(np.int32), self._starts
        by_ngram = sparse.csr_array(layout, shape=(len(self._ngrams), len(self._scales)))
        return ngram_cosines(queries[:, self._ngrams], by_ngram) * self._scales

    def _products_of_one(self, query: sparse.csr_array) -> Floats:
        """Reads only the query's own postings, which is several times faster for one row."""
        places = np.searchsorted(self._ngrams, query.indices).clip(max=len(self._ngrams) - 1)
        starts = self._starts[places]
        sizes = (self._starts[places + 1] - starts) * (self._ngrams[places] == query.indices)
        postings = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        terms = self._weights[postings] * np.repeat(query.data, sizes)
        return np.asarray(np.bincount(self._rows[postings], terms, len(self._scales)), np.float32)


class Neighbours:
    """Each number is a byte, with a scale for each example. That moves a cosine by about 0.001."""

    def __init__(self, examples: EncodedRows) -> None:
        self.columns = examples.columns
        self._scales = np.abs(examples.vectors).max(axis=1, initial=1e-6) / 127
        self._vectors = np.rint(examples.vectors / self._scales[:, None]).astype(np.int8)
        self._ngrams = NgramIndex(examples.ngrams)

    def cosines(self, rows: EncodedRows) -> tuple[Floats, Floats]:
        """In meaning and in spelling: a row for each of `rows`, and a column for each example."""
        meaning = rows.vectors @ self._vectors.astype(np.float32).T * self._scales
        return meaning, self._ngrams.products(rows.ngrams)


def exact_cosines(rows: EncodedRows) -> tuple[Floats, Floats]:
    """Between the rows themselves."""
    return rows.vectors @ rows.vectors.T, ngram_cosines(rows.ngrams, rows.ngrams.T.tocsr())


def ngram_cosines(queries: sparse.csr_array, by_ngram: sparse.csr_array) -> Floats:
    """`by_ngram` holds the other rows transposed, which makes it an inverted index."""
    if queries.shape[0] < _DENSE_FROM_ROWS:
        return np.asarray((queries @ by_ngram).toarray())
    is_common = np.diff(by_ngram.indptr) > _DENSE_FREQUENCY * by_ngram.shape[1]
    cosines = queries[:, is_common].toarray() @ by_ngram[is_common].toarray()
    # In pieces, since a sparse product with most of its cells filled takes much memory.
    rare, by_rare = queries[:, ~is_common], by_ngram[~is_common]
    for start in range(0, len(cosines), _DENSE_FROM_ROWS):
        piece = slice(start, start + _DENSE_FROM_ROWS)
        cosines[piece] += (rare[piece] @ by_rare).toarray()
    return np.asarray(cosines)
