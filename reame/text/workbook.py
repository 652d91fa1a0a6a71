"""Reads the sheets of an .xlsx workbook, as the values that a spreadsheet last showed."""

import contextlib
import datetime
import re
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils.escape import unescape

from reame.errors import UserError

# A number format that pads with zeros, as for a postal code: 00000, or 000\-0000.
_PADDING_FORMAT = re.compile(r"0(?:0|\\?[- ])*0")
# What a format puts before a number, its digits and decimals, and what it puts after.
_UNIT_FORMAT = re.compile(
    r'((?:"[^"]*"|\[.*?\]|[^#0"[])*+)[#0,]+(?:\.([0#]+))?((?:"[^"]*"|\[.*?\]|[^;#0?"[])*+)(?:;.*)?'
)
# Of a format's literal parts, the text: a currency with its locale, a quotation, or one character.
_LITERAL = re.compile(r'\[\$([^]-]*)[^]]*\]|\[.*?\]|"([^"]*)"|\\(.)|[_*].')


class Workbook:
    def __init__(self, file: BinaryIO, origin: str) -> None:
        self._origin = origin
        with self._reading():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        self._sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}

    def sheets(self, name: str | None = None) -> list[str]:
        """The sheet of that name, in whatever case; or without one, all that are not hidden."""
        if name is None:
            return [each for each, sheet in self._sheets.items() if sheet.sheet_state == "visible"]
        for each in self._sheets:
            if each.strip().casefold() == name.strip().casefold():
                return [each]
        known = ", ".join(map(repr, self._sheets))
        raise UserError(f"{self._origin} has no sheet {name!r}: it has {known}")

    def part(self, sheet: str) -> str:
        """The name of the sheet's XML file in the workbook's archive."""
        return str(self._sheets[sheet]._worksheet_path)

    def rows(self, sheet: str, *, as_shown: bool = False) -> Iterator[tuple[int, list[Any]]]:
        """Each row with its number. An empty cell is "", and a date is text in ISO 8601.

        With `as_shown`, every cell is text, and a number has its format's decimals and unit.
        """
        # Some programs state a size that is too small, which would hide rows.
        self._sheets[sheet].reset_dimensions()
        rows = enumerate(self._sheets[sheet].iter_rows(), 1)
        while True:
            with self._reading():
                number, cells = next(rows, (0, ()))
                values = list(map(_shown if as_shown else _value, cells))
            if not number:
                return
            yield number, values

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            # openpyxl warns of features that it would lose in saving, and nothing is saved here.
            with warnings.catch_warnings(action="ignore"):
                yield
        except Exception:  # A damaged file raises whatever the ZIP or XML reader ran into.
            raise UserError(
                f"{self._origin} is damaged, or is no .xlsx workbook: save it as .xlsx or CSV"
            ) from None


def _value(cell: Any) -> Any:
    match cell.value:
        case None:
            return ""
        case str(text):
            return unescape(text)
        case bool(truth):
            return truth
        case int(number) | float(number):
            return _number(number, cell.number_format or "")
        case datetime.datetime() as moment:
            return str(moment.date() if moment.time() == datetime.time() else moment)
    return str(cell.value)


def _shown(cell: Any) -> str:
    value = _value(cell)
    if isinstance(cell.value, datetime.time):
        return cell.value.isoformat("minutes")
    parts = (
        _UNIT_FORMAT.fullmatch(cell.number_format or "") if type(value) in (int, float) else None
    )
    if not parts:
        return str(value)
    before, after = (_LITERAL.sub(r"\1\2\3", each) for each in (parts[1], parts[3]))
    scale = 100 if "%" in re.sub(r'".*?"', "", parts[3]) else 1
    return f"{before}{scale * value:.{len(parts[2] or '')}f}{after}"


def _number(number: float, number_format: str) -> float | str:
    if not isinstance(number, int):
        # A spreadsheet shows 15 digits, and so hides the error of binary fractions.
        number = float(f"{number:.15g}")
        if not number.is_integer() or abs(number) >= 1e15:
            return number
    if number < 0 or not _PADDING_FORMAT.fullmatch(number_format):
        return int(number)
    digits = str(int(number)).zfill(number_format.count("0"))
    if len(digits) > number_format.count("0"):
        return digits
    return number_format.replace("\\", "").replace("0", "{}").format(*digits)
