"""Reads a table whose columns are lined up with spaces."""

import re

from reame_gateway.concierge.stenografo import wording
from reame_gateway.concierge.stenografo.blocks import Table, tidy

_CELL = re.compile(r"\S+(?: \S+)*")
_MOST_COLUMNS = 20


def may_be_a_row(line: str) -> bool:
    return len(_CELL.findall(line)) > 1 and not wording.LABELLED.match(line.strip())


def read_aligned(lines: list[str]) -> Table | None:
    """None for lines that only happen to have gaps, as justified prose does."""
    rows = [list(_CELL.finditer(line)) for line in lines if any(map(str.isalnum, line))]
    columns = max(rows, key=len, default=[])
    has_values = all(any(wording.is_bare_value(cell[0]) for cell in row) for row in rows[1:])
    if len(rows) < 2 or not 2 < len(columns) <= _MOST_COLUMNS or not has_values:
        return None
    return Table([_placed(row, columns) for row in rows])


def _placed(row: list[re.Match[str]], columns: list[re.Match[str]]) -> list[str]:
    """In a row with too few cells, each goes to the nearest column."""
    if len(row) == len(columns):
        return [tidy(cell[0]) for cell in row]
    cells = [""] * len(columns)
    for cell in row:
        gaps = [min(abs(c.start() - cell.start()), abs(c.end() - cell.end())) for c in columns]
        place = gaps.index(min(gaps))
        cells[place] = tidy(f"{cells[place]} {cell[0]}")
    return cells
