"""Reads a file of any kind as paragraphs under their headings.

It shares the concierge's readers, but keeps their text in its own words and order: a fact sheet
cuts prose into labelled sentences, which a language model reads less well.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from reame.text import documents
from reame.text.decoding import decode_text
from reame.text.tables import TableFile
from reame_gateway.concierge.stenografo.blocks import TERM, Block, Cell, Group, Line, Table
from reame_gateway.concierge.stenografo.html import parse_html, read_html
from reame_gateway.concierge.stenografo.spreadsheet import read_spreadsheet

_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_HEADING_CHARACTERS = 100


class Paragraph(NamedTuple):
    # The titles above it, from the highest down.
    heading: str
    text: str


def read_paragraphs(suffix: str, data: bytes) -> list[Paragraph]:
    """Raises UserError."""
    titles: dict[int, str] = {}
    paragraphs = []
    for line in _lines(suffix, data):
        text = _CONTROLS.sub("", line.text).strip()
        if 0 < line.rank < TERM and len(text) <= _HEADING_CHARACTERS:
            titles = {rank: title for rank, title in titles.items() if rank < line.rank}
            titles[line.rank] = " ".join(text.split())
        elif text:
            paragraphs.append(Paragraph(" > ".join(filter(None, titles.values())), text))
    return paragraphs


def _lines(suffix: str, data: bytes) -> Iterable[Line]:
    if suffix == ".pdf" or data.startswith(b"%PDF"):
        # Two spaces are enough to keep columns apart.
        return _plain(re.sub(" {3,}", "  ", documents.pdf_as_text(data)))
    if suffix == ".docx":
        return _page(documents.docx_as_html(data))
    if suffix in (".xlsx", ".csv", ".tsv"):
        if (table := TableFile("the file", data)).is_workbook:
            documents.check_archive(data)
        return _flattened(read_spreadsheet(table))
    text = decode_text(data, "the file")
    if suffix in (".html", ".htm"):
        return _page(text)
    return _markdown(text) if suffix in (".md", ".markdown") else _plain(text)


def _plain(text: str) -> list[Line]:
    return list(map(Line, re.split(r"\n\s*\n", "\n".join(text.splitlines()))))


def _markdown(text: str) -> Iterator[Line]:
    """A model reads Markdown as it is, so only headings and tables are taken apart."""
    parser = MarkdownIt("gfm-like", {"linkify": False})
    lines, tokens = re.split(r"\r\n|\r|\n", text), parser.parse(text)
    for at, token in enumerate(tokens):
        if token.level > 0 or not token.map:
            continue
        source = "\n".join(lines[slice(*token.map)])
        if token.type == "heading_open":
            yield Line(tokens[at + 1].content, rank=int(token.tag.removeprefix("h")))
        elif token.type == "table_open":
            yield from _page(parser.render(source))
        else:
            yield Line(source)


def _page(html: str) -> Iterator[Line]:
    return _flattened(read_html(parse_html(html)))


def _flattened(blocks: list[Block]) -> Iterator[Line]:
    for block in blocks:
        if isinstance(block, Group):
            yield from _flattened(block.blocks)
        elif isinstance(block, Table):
            yield from _rows(block.rows)
        else:
            yield block


def _rows(rows: list[list[Cell]]) -> Iterator[Line]:
    """Each row names its columns, since it may reach the model without the rows above it."""
    names: dict[int, str] = {}
    if rows[1:] and all(cell.is_header or not cell.text for cell in rows[0]):
        names, rows = {at: cell.text for at, cell in enumerate(rows[0])}, rows[1:]
    for row in rows:
        cells = ((names.get(at), " ".join(cell.text.split())) for at, cell in enumerate(row))
        yield Line("; ".join(f"{name}: {text}" if name else text for name, text in cells if text))
