"""Writes .xlsx: a new workbook, or a copy of the input's with the answers put in.

A library that loads a workbook and saves it again drops what it does not model, such as charts and
the results of formulas, and holds every cell in memory. So the copy is made part by part, and only
the one sheet's XML is edited, as a stream.
"""

import contextlib
import datetime
import io
import re
import shutil
import xml.sax
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import coordinate_to_tuple, get_column_letter

from reame.errors import UserError
from reame.text.cells import as_text
from reame.text.tables import Table

# A row's number, and its new values by the number of their column.
Changes = tuple[int, dict[int, Any]]

_MAX_ROWS = 1_048_576
_MAX_CELL_CHARACTERS = 32_767
_MAX_EXACT_INTEGER = 10**15
# What XML cannot hold, and text that would be taken for the escape of such a character.
_NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")


def write_workbook(path: Path, rows: Iterable[Sequence[Any]], *, with_dates: bool) -> None:
    """`with_dates` is for rows that were read from a workbook, whose dates have become text."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell_of(value: Any) -> Any:
        if with_dates and isinstance(value, str) and (match := _DATE.fullmatch(value)):
            with contextlib.suppress(ValueError):
                return (datetime.datetime if match[1] else datetime.date).fromisoformat(value)
        if not isinstance(stored := _storable(value), str):
            return stored
        cell = WriteOnlyCell(sheet, stored)
        cell.data_type = "s"  # Or else openpyxl takes "=…" for a formula.
        return cell

    for number, row in enumerate(rows, 1):
        if number > _MAX_ROWS:
            raise UserError(f"a sheet holds at most {_MAX_ROWS:,} rows: name a .csv output")
        sheet.append(list(map(cell_of, row)))
    book.save(path)


def copy_workbook(path: Path, table: Table, changes: Iterator[Changes], width: int) -> None:
    """`changes` come in the order of their rows, and reach no further than column `width`."""
    with table.file.workbook() as book:
        sheet_part = book.part(table.sheet or "")
    with (
        table.file.open() as file,
        zipfile.ZipFile(file) as source,
        zipfile.ZipFile(path, "w") as copy,
    ):
        for part in source.infolist():
            entry = zipfile.ZipInfo(part.filename, part.date_time)
            entry.compress_type = zipfile.ZIP_DEFLATED
            with source.open(part) as old, copy.open(entry, "w") as new:
                if part.filename == sheet_part:
                    with io.TextIOWrapper(new, "utf-8", newline="") as text:
                        xml.sax.parse(old, _SheetEditor(text, table, changes, width))
                else:
                    shutil.copyfileobj(old, new)


class _SheetEditor(XMLGenerator):
    """Writes a sheet's XML out again as it is parsed, but for the cells that change."""

    def __init__(
        self, out: io.TextIOBase, table: Table, changes: Iterator[Changes], width: int
    ) -> None:
        super().__init__(out, "utf-8", short_empty_elements=True)
        self._table, self._changes, self._width = table, changes, width
        self._next = next(changes, None)
        self._prefix = ""
        self._row = self._column = 0
        # The present row's new values that are not yet written.
        self._values: dict[int, Any] = {}
        self._style: str | None = None
        self._in_replaced_cell = False

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        tag, attributes = name.rpartition(":")[2], dict(attrs.items())
        if tag == "dimension":
            self._widen(attributes)
        elif tag == "row":
            self._prefix = name.removesuffix(tag)
            self._start_row(attributes)
        elif tag == "c":
            self._start_cell(attributes)
        elif tag == "f" and self._in_replaced_cell:
            raise UserError(
                f"{self._table.place(self._row)}: an answer would replace the formula in column "
                f"{get_column_letter(self._column)}: remove that, or name a .csv output"
            )
        if not self._in_replaced_cell:
            super().startElement(name, AttributesImpl(attributes))

    def characters(self, content: str) -> None:
        if not self._in_replaced_cell:
            super().characters(content)

    def endElement(self, name: str) -> None:
        tag = name.rpartition(":")[2]
        if self._in_replaced_cell:
            self._in_replaced_cell = tag != "c"
            return
        if tag == "row":
            self._write_new_cells(before=self._width + 1)
        super().endElement(name)

    def _widen(self, dimension: dict[str, str]) -> None:
        rows, columns = coordinate_to_tuple(dimension["ref"].rpartition(":")[2])
        dimension["ref"] = f"A1:{get_column_letter(max(columns, self._width))}{rows}"

    def _start_row(self, attributes: dict[str, str]) -> None:
        self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        self._style = None
        if self._next and self._next[0] == self._row:
            self._values, self._next = self._next[1], next(self._changes, None)
            attributes.pop("spans", None)

    def _start_cell(self, attributes: dict[str, str]) -> None:
        stated = attributes.get("r")
        self._column = coordinate_to_tuple(stated)[1] if stated else self._column + 1
        self._write_new_cells(before=self._column)
        self._style = attributes.get("s")
        if self._column in self._values:
            self._write_cell(self._column, self._style)
            self._in_replaced_cell = True

    def _write_new_cells(self, before: int) -> None:
        # A new heading looks like the one to its left.
        style = self._style if self._row == self._table.header.line else None
        for column in sorted(each for each in self._values if each < before):
            self._write_cell(column, style)

    def _write_cell(self, column: int, style: str | None) -> None:
        value = _storable(self._values.pop(column))
        cell = {"r": f"{get_column_letter(column)}{self._row}"} | ({"s": style} if style else {})
        elements: dict[str, dict[str, str]] = {"c": cell}
        if isinstance(value, str):
            elements = {"c": cell | {"t": "inlineStr"}, "is": {}, "t": {"xml:space": "preserve"}}
        elif isinstance(value, bool):
            elements, value = {"c": cell | {"t": "b"}, "v": {}}, int(value)
        elif value is not None:
            elements["v"] = {}
        for tag, attributes in elements.items():
            super().startElement(self._prefix + tag, AttributesImpl(attributes))
        super().characters(as_text(value))
        for tag in reversed(elements):
            super().endElement(self._prefix + tag)


def _storable(value: Any) -> str | float | None:
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < _MAX_EXACT_INTEGER):
        return value
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))
    if len(text) > _MAX_CELL_CHARACTERS:
        raise UserError(
            f"a sheet's cell holds at most {_MAX_CELL_CHARACTERS:,} characters, and the text that "
            f"starts {text[:30]!r} is longer: name a .csv output"
        )
    return text or None
