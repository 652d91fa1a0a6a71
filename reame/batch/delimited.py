"""Reads CSV and TSV as people save them: any usual separator, with title, blank and broken rows."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reame.batch.rows import Record
from reame.batch.template import column_key
from reame.errors import UserError
from reame.files import open_lines

_SEPARATORS = ",;\t|"
# For a file of one column, whose commas and semicolons are text.
_NO_SEPARATOR = "\x1f"
_HEADER_SEARCH_LINES = 100
# Also bounds what is read in search of the end of a quote that was never closed.
_LONGEST_CELL = 4 << 20


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_delimited(path: Path, wanted: Sequence[str]) -> Iterator[Record]:
    """The header is the first row that has the `wanted` columns."""
    csv.field_size_limit(_LONGEST_CELL)
    with open_lines(path) as lines:
        start = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
        header = _find_header(start, wanted, path)
        columns, heading = _distinct(header.names), list(map(column_key, header.names))
        for line, cells in _split(itertools.chain(start, lines), header.separator, len(columns)):
            if line <= header.line or not any(map(str.strip, cells)):
                continue
            # Files that were joined end to end repeat it.
            if len(columns) > 1 and list(map(column_key, _trimmed(cells))) == heading:
                continue
            yield _record(line, cells, columns, header.separator)


def _find_header(lines: list[str], wanted: Sequence[str], path: Path) -> _Header:
    rows = [
        _Header(line, separator, names)
        for separator in _SEPARATORS
        for line, cells in _split(lines, separator, 0)
        if (names := [name.strip() for name in _trimmed(cells)])
    ]
    if not rows:
        raise UserError(f"{path} is empty")
    keys = set(map(column_key, wanted))
    headers = [row for row in rows if keys <= set(map(column_key, row.names))]
    if not headers:
        likeliest = max(rows, key=lambda row: (len(row.names), -row.line))
        known = set(map(column_key, likeliest.names))
        missing = next(name for name in wanted if column_key(name) not in known)
        raise UserError(
            f"--prompt names {{{missing}}}, but {path} has no such column. Line {likeliest.line} "
            f"has: {', '.join(repr(name[:40]) for name in likeliest.names[:30])}"
        )
    # A row of data may hold a column's name too, so only a lone title gives way to a later row.
    header = min(headers, key=lambda row: (len(row.names) == 1, row.line, -len(row.names)))
    if len(header.names) == 1 and header.separator not in lines[header.line - 1]:
        padded = [row for row in headers if row.separator in lines[row.line - 1]]
        return padded[0] if padded else header._replace(separator=_NO_SEPARATOR)
    return header


def _split(lines: Iterable[str], separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on.

    A stray quote would swallow the rows after it. So where quoting does not add up, one line is
    taken with its quotes as text, and reading starts again at the next.
    """
    source, line = iter(lines), 1
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while (text := again.popleft() if again else next(source, None)) is not None:
            taken.append(text)
            yield text

    def new_reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True)

    reader = new_reader()
    while True:
        taken.clear()
        try:
            cells = next(reader)
            sound = len(taken) == 1 or len(_trimmed(cells)) <= (width or len(cells))
        except StopIteration:
            return
        except csv.Error:
            sound = False
        if not sound:
            cells = _split_leniently(taken[0].rstrip("\r\n"), separator)
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = new_reader()
        yield line, cells
        line += len(taken)


def _split_leniently(text: str, separator: str) -> list[str]:
    """Quotes count only where they enclose a whole cell."""
    mark = re.escape(separator)
    cell = rf'{mark}(?: *"((?:[^"]|"")*+)" *(?={mark}|$)|([^{mark}]*))'
    matches = re.finditer(cell, separator + text)
    return [match[2] if match[1] is None else match[1].replace('""', '"') for match in matches]


def _record(line: int, cells: list[str], columns: list[str], separator: str) -> Record:
    found, width = len(_trimmed(cells)), len(columns)
    if found > width:
        # The surplus stays in the last column, so that nothing is lost.
        cells = [*cells[: width - 1], separator.join(cells[width - 1 :])]
        fault = (
            f"it has {found} cells and the header {width}: quote any cell that holds {separator!r}"
        )
        return Record(line, dict(zip(columns, cells, strict=True)), fault)
    return Record(line, dict(itertools.zip_longest(columns, cells[:width], fillvalue="")))


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _distinct(names: list[str]) -> list[str]:
    """A name that is used twice gets its column's number the second time."""
    return [
        name if name not in names[:index] else f"{name or 'column'}_{index + 1}"
        for index, name in enumerate(names)
    ]
