"""A table's rows and cells, and how a column is found by its name."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec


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
