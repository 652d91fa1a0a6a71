"""Finds a table's separator and its header, below whatever titles stand above it."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reame.errors import UserError
from reame.text.cells import column_key
from reame.text.delimited import SEPARATORS, split_rows, trimmed

# For a sheet, and for a file of one column, whose commas and semicolons are text.
NO_SEPARATOR = "\x1f"
# Lines are a table if more than this share of them split alike.
_TABLE_SHARE = 0.6


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class MissingColumnError(UserError):
    def __init__(
        self, origin: str, wanted: Sequence[str], line: int | None, names: list[str]
    ) -> None:
        known = set(map(column_key, names))
        self.column = next(name for name in wanted if column_key(name) not in known)
        listed = ", ".join(repr(name[:40]) for name in names[:30])
        hint = ". If it has no header, add --no-header" if self.column.isdecimal() else ""
        self.found = f"Line {line} has: {listed}{hint}" if line else f"It has only {listed}"
        super().__init__(f"{origin} has no column {self.column!r}. {self.found}")


def guess_separator(lines: list[str]) -> str:
    """The one that splits most lines into the same number of cells."""
    best_share, best = 0.0, NO_SEPARATOR
    # The comma comes last, and so loses a tie: beside semicolons or tabs, it is a decimal mark.
    for separator in sorted(SEPARATORS, key=lambda each: each == ","):
        widths = [len(cells) for _, cells in split_rows(lines, separator) if trimmed(cells)]
        table = list(itertools.dropwhile(lambda width: width == 1, widths))
        if not table:
            continue
        width, count = Counter(each for each in table if each > 1).most_common(1)[0]
        # A header may have any rows below it. Below titles, commas may just be a text's own.
        follows_titles = len(table) < len(widths)
        is_regular = count > max(1, _TABLE_SHARE * len(table))
        if follows_titles and not (is_regular and (width > 2 or 2 * count > len(widths))):
            continue
        if (share := count / len(widths)) > best_share:
            best_share, best = share, separator
    return best


def header_of_text(lines: list[str], wanted: Sequence[str], origin: str) -> Header:
    """The first row that has the `wanted` columns; with none wanted, the first that is no title."""
    if not wanted:
        separator = guess_separator(lines)
        header = _below_the_titles(_candidates(split_rows(lines, separator), separator, origin))
    else:
        header = _with_columns_in_text(lines, wanted, origin)
    return header._replace(names=header.names + [""] * _unnamed_columns(header, lines))


def header_of_sheet(
    rows: Iterable[tuple[int, list[str]]], wanted: Sequence[str], origin: str
) -> Header:
    candidates = _candidates(rows, NO_SEPARATOR, origin)
    if not wanted:
        return _below_the_titles(candidates)
    return min(_with_columns(candidates, wanted, origin), key=_preference)


def _candidates(rows: Iterable[tuple[int, list[str]]], separator: str, origin: str) -> list[Header]:
    candidates = [
        Header(line, separator, names)
        for line, cells in rows
        if (names := [name.strip() for name in trimmed(cells)])
    ]
    if not candidates:
        raise UserError(f"{origin} is empty")
    return candidates


def _below_the_titles(rows: list[Header]) -> Header:
    """A title fills fewer cells than a row of data, and one that fills several holds a date."""
    counts = [sum(map(bool, row.names)) for row in rows]
    below_lone_cells = list(itertools.dropwhile(lambda count: count == 1, counts))
    usual = statistics.median_high(below_lone_cells if below_lone_cells[1:] else counts)
    return next(
        row
        for row, count in zip(rows, counts, strict=True)
        if count >= usual or (2 * count > usual and not re.search(r"\d", "".join(row.names)))
    )


def _with_columns(rows: list[Header], wanted: Sequence[str], origin: str) -> list[Header]:
    keys = set(map(column_key, wanted))
    if headers := [row for row in rows if keys <= set(map(column_key, row.names))]:
        return headers
    likeliest = max(
        rows, key=lambda row: (len(keys & set(map(column_key, row.names))), len(row.names))
    )
    raise MissingColumnError(origin, wanted, likeliest.line, likeliest.names)


def _preference(row: Header) -> tuple[bool, int, int]:
    """A lone cell may be a title that repeats a column's name, so it comes last."""
    return len(row.names) == 1, row.line, -len(row.names)


def _with_columns_in_text(lines: list[str], wanted: Sequence[str], origin: str) -> Header:
    if not "".join(lines).strip(f"{SEPARATORS} \r\n"):
        raise UserError(f"{origin} is empty")
    rows = [
        row
        for separator in SEPARATORS
        for row in _candidates(split_rows(lines, separator), separator, origin)
    ]
    headers = _with_columns(rows, wanted, origin)
    # A row of data may hold a column's name too, so a later row counts only if a table follows it.
    first = min(row.line for row in headers)
    headers = [row for row in headers if row.line == first or _heads_a_table(row, lines)]
    header = min(headers, key=_preference)
    if len(header.names) == 1 and header.separator not in lines[header.line - 1]:
        padded = [row for row in headers if row.separator in lines[row.line - 1]]
        return padded[0] if padded else header._replace(separator=NO_SEPARATOR)
    return header


def _heads_a_table(row: Header, lines: list[str]) -> bool:
    below = [cells for _, cells in split_rows(lines[row.line :], row.separator) if trimmed(cells)]
    return sum(len(cells) > 1 for cells in below) > _TABLE_SHARE * len(below)


def _unnamed_columns(header: Header, lines: list[str]) -> int:
    """How many of the empty cells that end the header have something below them."""
    names, *rows = (cells for _, cells in split_rows(lines[header.line - 1 :], header.separator))
    used = max((len(trimmed(cells)) for cells in rows if len(cells) == len(names)), default=0)
    return max(0, used - len(header.names))
