"""Texts as TF-IDF vectors of character n-grams, which need no knowledge of any language."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Floats

# N-grams are hashed into this many columns, so that no vocabulary has to be kept.
_COLUMN_BITS = 18
_COLUMNS = 1 << _COLUMN_BITS
# Two characters are a word in Chinese, and five a stem in most alphabets.
_SHORTEST, _LONGEST = 2, 5
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Bounds the temporary arrays, which take about 100 bytes for each character.
_TEXTS_AT_ONCE = 1024


def folded(text: str) -> str:
    """Without the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class NgramVectorizer:
    """Rare n-grams count for more, by their frequency in the texts that it was made from."""

    def __init__(self, counts: sparse.csr_array, keep_one_in: int = 1) -> None:
        """Takes `count_ngrams` of those texts. N-grams overlap, so some can be left out."""
        frequency = np.bincount(counts.indices, minlength=_COLUMNS)
        self._idf: Floats = (1 + np.log((1 + counts.shape[0]) / (1 + frequency))).astype(np.float32)
        self._idf[np.arange(_COLUMNS) % keep_one_in > 0] = 0

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """A row of length one for each text, so that a product of two is their cosine."""
        return self.weigh(count_ngrams(texts))

    def weigh(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Turns the counts into those rows, in place."""
        np.log(counts.data, out=counts.data)
        counts.data += 1
        counts.data *= self._idf[counts.indices]
        counts.eliminate_zeros()
        lengths = np.sqrt(counts.power(2).sum(axis=1), dtype=np.float32)
        counts.data /= np.repeat(lengths, np.diff(counts.indptr))
        return counts


def count_ngrams(texts: Sequence[str]) -> sparse.csr_array:
    starts = range(0, max(1, len(texts)), _TEXTS_AT_ONCE)
    parts = [_count(texts[start : start + _TEXTS_AT_ONCE]) for start in starts]
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _count(texts: Sequence[str]) -> sparse.csr_array:
    padded = [f" {folded(text)} " if text else "" for text in texts]
    data = "".join(padded).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(data, np.uint32).astype(np.uint64)
    text_of = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, padded)))
    hashes, rows, columns = characters * _MULTIPLIER, [], []
    for size in range(2, _LONGEST + 1):
        hashes = ((hashes[:-1] ^ hashes[:-1] >> 29) + characters[size - 1 :]) * _MULTIPLIER
        if size >= _SHORTEST:
            within_a_text = text_of[: len(hashes)] == text_of[size - 1 :]
            rows.append(text_of[size - 1 :][within_a_text])
            columns.append((hashes[within_a_text] >> 64 - _COLUMN_BITS).astype(np.int32))
    places = np.concatenate(rows), np.concatenate(columns)
    ones = np.ones(len(places[0]), np.float32)
    return sparse.csr_array((ones, places), shape=(len(texts), _COLUMNS))
