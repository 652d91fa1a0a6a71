"""The one reader of tables: CSV, TSV, .xlsx and JSON Lines, from a path or from bytes.

`TableFile.table` finds the header and gives rows by column. `TableFile.rows` gives every row as it
stands, titles included. Both stream.
"""

import contextlib
import dataclasses
import functools
import io
import itertools
import operator
import re
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from reame.errors import UserError
from reame.text.cells import Record, as_text, column_key, find_column
from reame.text.decoding import decode_lines, detect_encoding
from reame.text.delimited import split_rows, trimmed
from reame.text.headers import (
    NO_SEPARATOR,
    Header,
    MissingColumnError,
    guess_separator,
    header_of_sheet,
    header_of_text,
)
from reame.text.json_lines import read_json_lines

if TYPE_CHECKING:
    from reame.text.workbook import Workbook

_HEADER_SEARCH_ROWS = 100
_DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d.,])")
_DECIMAL_POINT = re.compile(r"(?<![\d.])\d+\.\d\d?(?![\d.,])")


class Dialect(NamedTuple):
    """How a spreadsheet writes CSV, and expects it back."""

    separator: str = ","
    decimal_mark: str = "."
    # Without one, Excel takes UTF-8 for the system's code page.
    byte_order_mark: bool = False


@dataclasses.dataclass(frozen=True)
class TableFile:
    """A file that holds a table. With `content`, the path is only its name."""

    path: PurePath | str
    content: bytes | None = dataclasses.field(default=None, repr=False)
    # Without a name, the first sheet that has the wanted columns.
    sheet: str | None = None
    # Without a name, it is detected.
    encoding: str | None = None
    # Without a header, the columns are named 1, 2, 3 and so on.
    has_header: bool = True

    def __str__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def is_workbook(self) -> bool:
        with self.open() as file:
            return file.read(4) == b"PK\3\4"

    @functools.cached_property
    def is_json(self) -> bool:
        if PurePath(self.path).suffix.lower() in (".jsonl", ".ndjson", ".json"):
            return True
        return not self.is_workbook and "".join(self.first_lines).lstrip().startswith('{"')

    @functools.cached_property
    def text_encoding(self) -> str:
        with self.open() as file:
            return self.encoding or detect_encoding(file, str(self))

    @property
    def guessed_code_page(self) -> str | None:
        """The detected encoding, if it is one that a short file may be mistaken for."""
        if self.encoding or self.is_workbook or self.text_encoding.startswith(("utf", "cp1252")):
            return None
        return self.text_encoding

    @functools.cached_property
    def first_lines(self) -> list[str]:
        return list(itertools.islice(self.lines(), _HEADER_SEARCH_ROWS))

    def open(self) -> BinaryIO:
        try:
            return Path(self.path).open("rb") if self.content is None else io.BytesIO(self.content)
        except OSError as error:
            raise UserError(f"cannot read {self}: {error.strerror}") from None

    def lines(self) -> Iterator[str]:
        with self.open() as file:
            yield from decode_lines(file, str(self), self.text_encoding)

    @contextlib.contextmanager
    def workbook(self) -> Iterator["Workbook"]:
        yield self._workbook

    @functools.cached_property
    def _workbook(self) -> "Workbook":
        """Opening one reads its whole table of texts, so it stays open for every pass."""
        from reame.text.workbook import Workbook

        file = self.open()
        weakref.finalize(self, file.close)
        return Workbook(file, str(self))

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, as text, with its line. A workbook gives one sheet's."""
        for line, cells in self.table().rows():
            if texts := trimmed(list(map(as_text, cells))):
                yield line, texts

    def table(self, wanted: Sequence[str] = ()) -> "Table":
        """The header is the first row that has the `wanted` columns, or MissingColumnError."""
        if self.is_workbook:
            return self._first_sheet_with(wanted)
        if self.is_json:
            return self._json_table(wanted)
        if self.has_header:
            return Table(self, header_of_text(self.first_lines, wanted, str(self)))
        separator = guess_separator(self.first_lines)
        rows = list(split_rows(self.first_lines, separator))
        return Table(self, self._numbered_header(rows, separator, wanted))

    def _json_table(self, wanted: Sequence[str]) -> "Table":
        """Its columns are the keys that any line has."""
        records = read_json_lines(self.lines(), str(self))
        names = list(dict.fromkeys(name for record in records for name in record.cells))
        if names and any(find_column(name, names) is None for name in wanted):
            raise MissingColumnError(str(self), wanted, None, names)
        return Table(self, Header(0, NO_SEPARATOR, names))

    def _first_sheet_with(self, wanted: Sequence[str]) -> "Table":
        errors: list[UserError] = []
        with self.workbook() as book:
            for sheet in book.sheets(self.sheet):
                start = itertools.islice(book.rows(sheet), _HEADER_SEARCH_ROWS)
                rows = [(line, list(map(as_text, cells))) for line, cells in start]
                try:
                    if self.has_header:
                        return Table(self, header_of_sheet(rows, wanted, str(self)), sheet)
                    return Table(self, self._numbered_header(rows, NO_SEPARATOR, wanted), sheet)
                except UserError as error:
                    errors.append(error)
        missing = (error for error in errors if isinstance(error, MissingColumnError))
        raise next(missing, UserError(f"{self} is empty"))

    def _numbered_header(
        self, rows: list[tuple[int, list[str]]], separator: str, wanted: Sequence[str]
    ) -> Header:
        width = max((len(cells) for _, cells in rows if trimmed(cells)), default=0)
        names = [str(number) for number in range(1, width + 1)]
        if not names:
            raise UserError(f"{self} is empty")
        if missing := [name for name in wanted if name not in names]:
            raise UserError(
                f"{self} has no column {missing[0]!r}: without a header, "
                f"its columns are named 1 to {width}"
            )
        return Header(0, separator, names)


class Table:
    def __init__(self, file: TableFile, header: Header, sheet: str | None = None) -> None:
        self.file = file
        self.header = header
        self.sheet = sheet
        # In the file's order. Reading a sheet adds any that only a later row uses.
        self.columns: list[str] = []
        for name in header.names:
            self._add_column(name)

    @functools.cached_property
    def dialect(self) -> Dialect:
        if self.file.is_workbook or self.file.is_json:
            return Dialect()
        separator = "," if self.header.separator == NO_SEPARATOR else self.header.separator
        text = "".join(self.file.first_lines)
        commas, points = len(_DECIMAL_COMMA.findall(text)), len(_DECIMAL_POINT.findall(text))
        with self.file.open() as file:
            is_marked = file.read(3) == b"\xef\xbb\xbf" or self.file.text_encoding != "utf-8"
        return Dialect(separator, "," if separator != "," and commas > points else ".", is_marked)

    def place(self, line: int) -> str:
        """Where a row is, for a message."""
        if self.sheet is None:
            return f"{self.file}, line {line}"
        return f"{self.file}, sheet {self.sheet!r}, row {line}"

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        if self.sheet is None:
            yield from split_rows(self.file.lines(), self.header.separator, len(self.header.names))
            return
        with self.file.workbook() as book:
            yield from book.rows(self.sheet)

    def records(self) -> Iterator[Record]:
        """The rows below the header that are not blank. Each call reads the file again."""
        if self.file.is_json:
            yield from read_json_lines(self.file.lines(), str(self.file))
            return
        heading = list(map(column_key, trimmed(self.header.names)))
        # Files that were joined end to end repeat the header.
        may_repeat = self.file.has_header and len(self.columns) > 1
        for line, cells in self.rows():
            texts = trimmed(cells if self.sheet is None else list(map(as_text, cells)))
            if line <= self.header.line or not texts:
                continue
            may_be_header = may_repeat and len(texts) == len(heading)
            if not (may_be_header and all(map(operator.eq, map(column_key, texts), heading))):
                yield self._record(line, cells, len(texts))

    def _record(self, line: int, cells: list[Any], used: int) -> Record:
        if self.sheet is not None or not self.file.has_header:
            while len(self.columns) < used:
                self._add_column("" if self.file.has_header else str(len(self.columns) + 1))
        width, separator, fault = len(self.columns), self.header.separator, None
        if used > width:
            # The surplus stays in the last column, so that nothing is lost.
            cells = [*cells[: width - 1], separator.join(cells[width - 1 :])]
            fault = (
                f"it has {used} cells and the header {width}: "
                f"quote any cell that holds {separator!r}"
            )
        padded = itertools.zip_longest(self.columns, cells[:width], fillvalue="")
        return Record(line, dict(padded), fault)

    def _add_column(self, name: str) -> None:
        """A name that is used twice gets its column's number the second time."""
        while name in self.columns:
            name = f"{name or 'column'}_{len(self.columns) + 1}"
        self.columns.append(name)
