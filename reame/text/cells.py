"""A table's rows and cells, and how a column is found by its name."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

_NUMBER = re.compile(r"-?(?:0(?:[.,][0-9]+)?|[1-9][0-9]{0,14}(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?)")
_SIGNED_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
# A spreadsheet that expects another separator ignores our quotes, and starts a cell here too.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?==|[@+-](?!\s|[\d.,]+(?:[;\t\r\n]|$)))")


class Record(NamedTuple):
    """One row of a table."""

    # The line that it starts on, or its row in a sheet, counted from 1.
    line: int
    # By column. A CSV file has only text; a sheet has numbers and booleans too.
    cells: dict[str, Any]
    # Why it cannot be used.
    fault: str | None = None


@functools.lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """Equal for two spellings of one heading: `Product Name`, `product_name`."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\u200b\ufeff-]+", "", plain)


def find_column(name: str, columns: Iterable[str]) -> str | None:
    matching = [column for column in columns if column_key(column) == column_key(name)]
    return name if name in matching else next(iter(matching), None)


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def plain_text(value: object) -> str:
    """A cell's text, the same whichever program saved it."""
    text = unicodedata.normalize("NFC", as_text(value))
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def parse_number(cell: object) -> int | float | None:
    """None for text, for a code such as 007, and for 1,234, whose comma may mean two things."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return cell
    if not isinstance(cell, str) or not _NUMBER.fullmatch(text := cell.strip()):
        return None
    return int(text) if text.lstrip("-").isdecimal() else float(text.replace(",", "."))


def inert(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    start = unicodedata.normalize("NFKC", text).lstrip()
    is_formula = text.startswith(("\t", "\r")) or start.startswith(("=", "+", "-", "@"))
    guard = "'" if is_formula and not _SIGNED_NUMBER.fullmatch(text) else ""
    return guard + _INNER_FORMULA.sub("'", text)


def is_unchanged(written: object, cell: object) -> bool:
    """Whether a cell holds what was written there, though a spreadsheet may have saved it since."""
    before, now = plain_text(written), plain_text(cell)
    if now in (before, inert(before)):
        return True
    if _SIGNED_NUMBER.fullmatch(before) and _SIGNED_NUMBER.fullmatch(now):
        return float(before.replace(",", ".")) == float(now.replace(",", "."))
    return before.casefold() in ("true", "false") and before.casefold() == now.casefold()
