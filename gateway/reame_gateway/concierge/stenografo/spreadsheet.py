"""Reads CSV and the sheets of a workbook into blocks."""

import itertools
import re
from collections.abc import Iterable

from reame.errors import UserError
from reame.text.delimited import SEPARATORS, split_rows, trimmed
from reame.text.headers import guess_separator, header_of_sheet
from reame.text.tables import TableFile
from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import MAX_COLUMNS, Block, Cell, Group, Line, Table

_MAX_CELLS = 2_000_000
# A word or two and a date, as a program stamps on what it exports.
_STAMP = re.compile(r"(?:\D{0,16}\d{1,4}([-./])\d\d?\1\d{2,4}|\D{1,16}: .{0,14}20\d\d)[\d\s:.,TZ]*")


def is_delimited(file: TableFile) -> bool:
    """Whether text that has no file name is CSV, and not prose or prices with decimal commas."""
    separator = guess_separator(lines := file.first_lines)
    rows = [cells for _, cells in split_rows(lines, separator) if trimmed(cells)]
    split = [cells for cells in rows if cells[1:]]
    first = separator.join(split[0]) if split else ""
    if not first or re.search(r"\d,\d|: ", first) or shapes.LEADER.search(first):
        return False
    alike = [row for row in split if len(row) == len(split[0]) and not shapes.is_sentence(row[-1])]
    return len(alike) >= len(rows) / 2 and all(shapes.width(cell) < 40 for cell in alike[0])


def read_spreadsheet(file: TableFile) -> list[Block]:
    if not file.is_workbook:
        # Titles can outnumber the rows of a short list, so they get no say in the separator.
        lines = itertools.dropwhile(set(SEPARATORS).isdisjoint, file.first_lines)
        return _sheet(split_rows(file.lines(), guess_separator(list(lines))))
    with file.workbook() as book:
        sheets = {name: _sheet(book.rows(name, as_shown=True)) for name in book.sheets()}
    filled = {name: blocks for name, blocks in sheets.items() if blocks}
    return [
        Group([Line(name, 2), *each] if len(filled) > 1 else each) for name, each in filled.items()
    ]


def _sheet(numbered_rows: Iterable[tuple[int, list[str]]]) -> list[Block]:
    rows: list[list[str]] = []
    size = 0
    for line, cells in numbered_rows:
        if (size := size + len(cells)) > _MAX_CELLS:
            raise UserError(f"a sheet has over {_MAX_CELLS} cells, counting formatted empty ones")
        if len(cells := trimmed(cells)) > MAX_COLUMNS:
            raise UserError(f"row {line} has over {MAX_COLUMNS} columns")
        rows += [list(map(shapes.tidy, cells))] if cells else []
    if not rows:
        return []
    wide = [(at, row) for at, row in enumerate(rows[:100]) if row[1:]]
    start = header_of_sheet(wide, (), "the table").line if wide else 0
    above = [shapes.tidy(" ".join(row)) for row in rows[:start] if not row[0].startswith("sep=")]
    if above and shapes.is_name(above[0]):  # It is only the file's title.
        del above[0]
    notes = Group([Line(text) for text in above if not _STAMP.fullmatch(text)])
    body = [list(map(Cell, r)) for r in rows[start + 1 :] if r[1:] or not _STAMP.fullmatch(r[0])]
    is_header = not any(text.isdigit() or shapes.is_value(text) for text in rows[start])
    table = Table([[Cell(text, is_header) for text in rows[start]], *body], is_spreadsheet=True)
    return [notes, table] if body or not is_header else [notes]
