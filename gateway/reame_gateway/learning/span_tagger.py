"""Finds the fields whose values are copied from a row's text, with no language model."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from reame_gateway.learning.arrays import Flags, Floats
from reame_gateway.learning.columns import Cells
from reame_gateway.learning.crf import Crf, Sequences
from reame_gateway.learning.tokens import Span, Token, find_span, span_text, tokenize

_DIMENSIONS = 128
# The length of a word's embedding, and of its neighbours', beside a sparse feature's 1.
_WORD_SCALE, _NEIGHBOUR_SCALE = 3.0, 1.5
_MAX_FEATURES = 20_000
# A field counts as filled from this probability on. It is under a half because the rest is
# spread over other places too, and not only over its absence.
_PRESENT = 0.35
_OUTLIER_SHARE = 0.01

# The embedding of each of `words_of` the rows.
WordVectors = Mapping[str, Floats]


class Found(NamedTuple):
    """Empty text if the field has no value. The probability is before calibration."""

    text: str
    probability: float
    # Whether the row has as many of the examples' words as nearly all examples do of the others'.
    is_familiar: bool


def words_of(rows: Sequence[Cells]) -> list[str]:
    return list(dict.fromkeys(_word(token) for cells in rows for token in tokenize(cells)))


class SpanTagger:
    """Tag 0 is for tokens outside all fields; then come each field's first and later tokens."""

    def __init__(
        self, rows: Sequence[Cells], values: Sequence[Sequence[str | None]], vectors: WordVectors
    ) -> None:
        """`values` has a text for each field of each row, or None where that is not known."""
        tokens = list(map(tokenize, rows))
        counts = Counter(name for row in tokens for own in _features(row) for name in own)
        self._columns = {name: n for n, (name, _) in enumerate(counts.most_common(_MAX_FEATURES))}
        known = np.array([vectors[word] for word in words_of(rows)], np.float32)
        self._centre = known.mean(axis=0)
        centred = known - self._centre
        self._directions = np.linalg.eigh(centred.T @ centred)[1][:, -_DIMENSIONS:]
        self._always_filled = ["" not in field for field in zip(*values, strict=True)]
        self._crf = Crf(
            self._sequences(tokens, vectors), np.concatenate(list(map(_tags, tokens, values)))
        )
        self._rows_with = Counter(word for row in tokens for word in _vocabulary(row))
        shares = [self._known_share(row, own=1) for row in tokens]
        self._least_known_share = np.quantile(shares, _OUTLIER_SHARE)

    def predict(self, rows: Sequence[Cells], vectors: WordVectors) -> list[list[Found]]:
        tokens = list(map(tokenize, rows))
        sequences = self._sequences(tokens, vectors)
        marginals = np.split(self._crf.marginals(sequences), np.cumsum(sequences.lengths)[:-1])
        return list(map(self._read, rows, tokens, marginals))

    def _read(self, cells: Cells, tokens: list[Token], marginals: Floats) -> list[Found]:
        found, is_familiar = [], bool(self._known_share(tokens) >= self._least_known_share)
        for field, always_filled in enumerate(self._always_filled):
            first, later = marginals[:, 1 + 2 * field], marginals[:, 2 + 2 * field]
            span = _likeliest_span(tokens, first, later, 0 if always_filled else _PRESENT)
            # Each token's probability of the part that this answer gives it. The weakest counts.
            agreement = 1 - first - later
            if span:
                agreement[span[0]], agreement[span[0] + 1 : span[1]] = (
                    first[span[0]],
                    later[span[0] + 1 : span[1]],
                )
            text = span_text(cells, tokens, span) if span else ""
            found.append(Found(text, float(agreement.min(initial=1)), is_familiar))
        return found

    def _known_share(self, row: list[Token], own: int = 0) -> float:
        words = _vocabulary(row)
        return sum(self._rows_with[word] > own for word in words) / max(1, len(words))

    def _sequences(self, rows: Sequence[list[Token]], vectors: WordVectors) -> Sequences:
        columns = [
            [self._columns[name] for name in own if name in self._columns]
            for row in rows
            for own in _features(row)
        ]
        indices = np.array([column for own in columns for column in own], np.int32)
        layout = np.ones(len(indices), np.float32), indices, np.cumsum([0, *map(len, columns)])
        features = sparse.csr_array(layout, shape=(len(columns), len(self._columns)))
        dense = np.concatenate([self._embeddings(row, vectors) for row in rows])
        return Sequences(features, dense, np.array(list(map(len, rows))))

    def _embeddings(self, row: list[Token], vectors: WordVectors) -> Floats:
        """Each token's own, the previous token's and the next one's."""
        padded = np.array([self._centre, *(vectors[_word(each)] for each in row), self._centre])
        words = (padded - self._centre) @ self._directions
        parts = (
            _WORD_SCALE * words[1:-1],
            _NEIGHBOUR_SCALE * words[:-2],
            _NEIGHBOUR_SCALE * words[2:],
        )
        return np.hstack(parts, dtype=np.float32)


def _word(token: Token) -> str:
    """Long numbers are all alike to an embedding model, and too many to embed each."""
    return "100" if token.text.isdigit() and len(token.text) > 2 else token.text


def _vocabulary(row: Sequence[Token]) -> set[str]:
    return {_word(token).casefold() for token in row}


def _features(row: Sequence[Token]) -> Iterator[list[str]]:
    words = ["", "", *(token.text.casefold() for token in row), "", ""]
    shapes = ["", *(_shape(token.text) for token in row), ""]
    for index, token in enumerate(row):
        before2, before, word, after, after2 = words[index : index + 5]
        is_joined = index > 0 and row[index - 1].start + len(row[index - 1].text) == token.start
        yield [
            f"column {token.column}",
            f"word {word}",
            f"prefix {word[:3]}",
            f"suffix {word[-3:]}",
            f"joined {is_joined} {shapes[index]} {shapes[index + 1]}",
            f"shape {shapes[index + 1]}",
            f"length {shapes[index + 1]} {min(len(word), 6)}",
            f"shape before {shapes[index]}",
            f"shape after {shapes[index + 2]}",
            f"before {before}",
            f"after {after}",
            f"two before {before2}",
            f"two after {after2}",
            f"pair before {before2} {before}",
        ]


def _shape(text: str) -> str:
    classes = (
        "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in text
    )
    return re.sub(r"(.)\1+", r"\1", "".join(classes))


def _tags(tokens: list[Token], values: Sequence[str | None]) -> Flags:
    """The tags that each token may have.

    A field whose value is not known, or not in the text, may be on any token that no other has.
    Longer values are placed first, since a short one may also occur inside them.
    """
    allowed = np.zeros((len(tokens), 1 + 2 * len(values)), bool)
    unplaced = [0]
    for field, value in sorted(enumerate(values), key=lambda pair: -len(pair[1] or "")):
        first, later = 1 + 2 * field, 2 + 2 * field
        taken = set(np.flatnonzero(allowed.any(axis=1)).tolist())
        if value and (span := find_span(tokens, value, taken)):
            allowed[span[0], first] = allowed[span[0] + 1 : span[1], later] = True
        elif value != "":
            unplaced += [first, later]
    allowed[np.ix_(np.flatnonzero(~allowed.any(axis=1)), np.array(unplaced))] = True
    return allowed


def _likeliest_span(tokens: list[Token], first: Floats, later: Floats, least: float) -> Span | None:
    if not tokens or first.max() < least:
        return None
    start = int(first.argmax())
    end = start + 1
    while end < len(tokens) and tokens[end].column == tokens[start].column:
        if later[end] < first[start] / 2:
            break
        end += 1
    return start, end
