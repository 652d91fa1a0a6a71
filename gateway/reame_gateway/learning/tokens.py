"""Splits a row into the words, numbers and marks that a copied value can begin and end at."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from reame_gateway.learning.columns import Cells

# Scripts that are written without spaces, where any character can end a word: Thai to Myanmar,
# Khmer, kana, and the ideographs.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
# Accents and the vowel signs of Indic scripts, which Python does not count as letters.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0df3"
_TOKEN = re.compile(rf"(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+|\d+|\S")


class Token(NamedTuple):
    text: str
    column: str
    # Where it starts in its cell.
    start: int


# The index of a value's first token, and of the token after its last.
Span = tuple[int, int]


def tokenize(cells: Cells) -> list[Token]:
    return [
        Token(match[0], column, match.start())
        for column in sorted(cells)
        for match in _TOKEN.finditer(cells[column])
    ]


def find_span(tokens: Sequence[Token], value: str, taken: Set[int] = frozenset()) -> Span | None:
    """The first place of the value that has none of the `taken` tokens, in its own case if any."""
    wanted = _TOKEN.findall(value)
    for spelling in (str, str.casefold) if wanted else ():
        words, sought = [spelling(token.text) for token in tokens], list(map(spelling, wanted))
        for start in (index for index, word in enumerate(words) if word == sought[0]):
            end = start + len(sought)
            is_whole = words[start:end] == sought and tokens[start].column == tokens[end - 1].column
            if is_whole and taken.isdisjoint(range(start, end)):
                return start, end
    return None


def span_text(cells: Cells, tokens: Sequence[Token], span: Span) -> str:
    first, last = tokens[span[0]], tokens[span[1] - 1]
    return cells[first.column][first.start : last.start + len(last.text)]
