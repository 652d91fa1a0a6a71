"""Reads JSON Lines."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from reame.errors import UserError
from reame.text.cells import Record

# Python writes NaN for a missing value. Strings are matched only so that they are passed over.
_NAN = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bNaN\b')


def read_json_lines(lines: Iterable[str], origin: str) -> Iterator[Record]:
    # Files that were joined end to end have a byte order mark at each seam.
    numbered = enumerate((line.lstrip("\ufeff").strip() for line in lines), 1)
    for count, (line, text) in enumerate(each for each in numbered if each[1]):
        if count == 0 and (text == "{" or text.startswith("[")):
            raise UserError(f"{origin} is one JSON document: write one object on each line")
        if "NaN" in text:
            text = _NAN.sub(lambda match: match[1] or "null", text)
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            yield Record(line, {}, f"it is not JSON ({error})")
        else:
            is_object = isinstance(value, dict)
            yield Record(line, value) if is_object else Record(line, {}, "it is not an object")
