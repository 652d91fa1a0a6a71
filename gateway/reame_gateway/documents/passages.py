"""Cuts a file's paragraphs into the passages that a model is shown."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reame_gateway.concierge.stenografo import shapes
from reame_gateway.documents.reading import Paragraph

# About 300 tokens of English, which the reranker can read whole beside a question.
_LONGEST_BYTES = 1200
# A paragraph of this length stands alone, so that an edit to it changes no other passage.
_WHOLE_BYTES = 400
# Cuts a sentence that is longer than the embedding model reads.
_WRAPPER = textwrap.TextWrapper(width=400, break_on_hyphens=False)


class Passage(NamedTuple):
    """Passages sort as they stand in the folder."""

    file: str
    number: int
    heading: str
    text: str
    # These are what is embedded, so an edit costs only the sentences that it touches.
    sentences: tuple[str, ...]

    @property
    def titled_text(self) -> str:
        return f"[{' > '.join(filter(None, (self.file, self.heading)))}]\n{self.text}"


class _Sentence(NamedTuple):
    text: str
    starts_line: bool


def split_passages(file: str, paragraphs: Iterable[Paragraph]) -> list[Passage]:
    passages: list[Passage] = []
    for heading, section in itertools.groupby(paragraphs, lambda paragraph: paragraph.heading):
        parts = (part for paragraph in section for part in _cut(list(_sentences(paragraph.text))))
        for sentences in _joined(parts):
            text = "".join(("\n" if each.starts_line else " ") + each.text for each in sentences)
            texts = tuple(each.text.strip() for each in sentences)
            passages.append(Passage(file, len(passages), heading, text.strip(), texts))
    return passages


def _sentences(paragraph: str) -> Iterator[_Sentence]:
    for line in shapes.unwrapped(list(filter(str.strip, paragraph.splitlines()))):
        pieces = (piece for sentence in shapes.sentences(line) for piece in _WRAPPER.wrap(sentence))
        yield from (_Sentence(piece, starts_line=at == 0) for at, piece in enumerate(pieces))


def _cut(sentences: list[_Sentence]) -> Iterator[list[_Sentence]]:
    """Into parts of about equal length, so that none is a lone sentence without its context."""
    size = _size(sentences)
    part_bytes = size / max(1, -(-size // _LONGEST_BYTES))
    part: list[_Sentence] = []
    for sentence in sentences:
        if part and (_size(part) >= part_bytes or _size([*part, sentence]) > 1.25 * _LONGEST_BYTES):
            yield part
            part = []
        part.append(sentence)
    yield part


def _joined(parts: Iterable[list[_Sentence]]) -> Iterator[list[_Sentence]]:
    """Short parts go with those after them, and the last ones stand together."""
    passage: list[_Sentence] = []
    for part in parts:
        passage += part
        if _size(passage) >= _WHOLE_BYTES:
            yield passage
            passage = []
    if passage:
        yield passage


def _size(sentences: Sequence[_Sentence]) -> int:
    """In bytes, which follow the count of tokens better than characters do across scripts."""
    return sum(len(each.text.encode()) + 1 for each in sentences)
