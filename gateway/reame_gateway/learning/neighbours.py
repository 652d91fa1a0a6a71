"""Examples kept for comparing new rows with, in a third of the memory that they take as floats."""

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.rows import EncodedRows

# An n-gram that this share of the rows has is faster to multiply in a dense matrix, if there are
# many rows to compare.
_DENSE_FREQUENCY, _DENSE_FROM_ROWS = 0.04, 256


class Neighbours:
    """Each number is a byte, with a scale for each example. That moves a cosine by about 0.001."""

    def __init__(self, examples: EncodedRows) -> None:
        """Takes at most 65,536 examples."""
        self.columns = examples.columns
        self._vector_scales = np.abs(examples.vectors).max(axis=1, initial=1e-6) / 127
        self._vectors = np.rint(examples.vectors / self._vector_scales[:, None]).astype(np.int8)
        self._ngrams = np.flatnonzero(np.bincount(examples.ngrams.indices)).astype(np.int32)
        by_ngram = examples.ngrams[:, self._ngrams].T.tocsr()
        self._ngram_scales = np.full(len(examples), 1e-6, np.float32)
        np.maximum.at(self._ngram_scales, by_ngram.indices, by_ngram.data / 255)
        weights = np.rint(by_ngram.data / self._ngram_scales[by_ngram.indices]).astype(np.uint8)
        self._postings = weights, by_ngram.indices.astype(np.uint16), by_ngram.indptr

    def cosines(self, rows: EncodedRows) -> tuple[Floats, Floats]:
        """In meaning and in spelling: a row for each of `rows`, and a column for each example."""
        weights, examples, starts = self._postings
        layout = weights.astype(np.float32), examples.astype(starts.dtype), starts
        by_ngram = sparse.csr_array(layout, shape=(len(self._ngrams), len(self._vectors)))
        return (
            rows.vectors @ self._vectors.astype(np.float32).T * self._vector_scales,
            ngram_cosines(rows.ngrams[:, self._ngrams], by_ngram) * self._ngram_scales,
        )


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
