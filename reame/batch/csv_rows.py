"""Reads CSV and TSV as people save them: any usual separator, with title, blank and broken rows."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reame.batch.rows import Record
from reame.batch.template import column_key
from reame.errors import UserError
from reame.text.decoding import open_lines
from reame.text.delimited import SEPARATORS, split_rows, trimmed

# For a file of one column, whose commas and semicolons are text.
_NO_SEPARATOR = "\x1f"
_HEADER_SEARCH_LINES = 100
_TABLE_SHARE = 0.6


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_delimited(path: Path, wanted: Sequence[str]) -> Iterator[Record]:
    """The header is the first row that has the `wanted` columns."""
    with open_lines(path) as lines:
        start = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
        header = _find_header(start, wanted, path)
        columns = _distinct(header.names + [""] * _unnamed_columns(header, start))
        heading = list(map(column_key, header.names))
        for line, cells in split_rows(
            itertools.chain(start, lines), header.separator, len(columns)
        ):
            if line <= header.line or not any(map(str.strip, cells)):
                continue
            # Files that were joined end to end repeat it.
            if len(columns) > 1 and list(map(column_key, trimmed(cells))) == heading:
                continue
            yield _record(line, cells, columns, header.separator)


def _find_header(lines: list[str], wanted: Sequence[str], path: Path) -> _Header:
    rows = [
        _Header(line, separator, names)
        for separator in SEPARATORS
        for line, cells in split_rows(lines, separator)
        if (names := [name.strip() for name in trimmed(cells)])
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
    # A row of data may hold a column's name too. So only a lone title gives way to a later row, and
    # only if a table follows that.
    first = min(row.line for row in headers)
    headers = [row for row in headers if row.line == first or _heads_a_table(row, lines)]
    header = min(headers, key=lambda row: (len(row.names) == 1, row.line, -len(row.names)))
    if len(header.names) == 1 and header.separator not in lines[header.line - 1]:
        padded = [row for row in headers if row.separator in lines[row.line - 1]]
        return padded[0] if padded else header._replace(separator=_NO_SEPARATOR)
    return header


def _heads_a_table(row: _Header, lines: list[str]) -> bool:
    below = [cells for _, cells in split_rows(lines[row.line :], row.separator) if trimmed(cells)]
    return sum(len(cells) > 1 for cells in below) > _TABLE_SHARE * len(below)


def _unnamed_columns(header: _Header, lines: list[str]) -> int:
    """How many of the empty cells that end the header have something below them."""
    names, *rows = (cells for _, cells in split_rows(lines[header.line - 1 :], header.separator))
    used = max((len(trimmed(cells)) for cells in rows if len(cells) == len(names)), default=0)
    return max(0, used - len(header.names))


def _record(line: int, cells: list[str], columns: list[str], separator: str) -> Record:
    found, width = len(trimmed(cells)), len(columns)
    if found > width:
        # The surplus stays in the last column, so that nothing is lost.
        cells = [*cells[: width - 1], separator.join(cells[width - 1 :])]
        fault = (
            f"it has {found} cells and the header {width}: quote any cell that holds {separator!r}"
        )
        return Record(line, dict(zip(columns, cells, strict=True)), fault)
    return Record(line, dict(itertools.zip_longest(columns, cells[:width], fillvalue="")))


def _distinct(names: list[str]) -> list[str]:
    """A name that is used twice gets its column's number the second time."""
    distinct: list[str] = []
    for number, name in enumerate(names, 1):
        while name in distinct:
            name = f"{name or 'column'}_{number}"
        distinct.append(name)
    return distinct
