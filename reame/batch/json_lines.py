"""Reads JSON Lines."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from reame.batch.rows import Record
from reame.errors import UserError
from reame.text.decoding import open_lines

# Python writes NaN for a missing value. Strings are matched only so that they are passed over.
_NAN = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\bNaN\b')


def holds_json(path: Path) -> bool:
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return True
    with open_lines(path) as lines:
        return next(filter(None, map(str.strip, lines)), "").startswith('{"')


def read_json_lines(path: Path) -> Iterator[Record]:
    with open_lines(path) as lines:
        # Files that were joined end to end have a byte order mark at each seam.
        numbered = enumerate((line.lstrip("\ufeff").strip() for line in lines), 1)
        for count, (line, text) in enumerate(each for each in numbered if each[1]):
            if count == 0 and (text == "{" or text.startswith("[")):
                raise UserError(f"{path} is one JSON document: write one object on each line")
            try:
                value = msgspec.json.decode(_NAN.sub(lambda match: match[1] or "null", text))
            except (msgspec.DecodeError, RecursionError) as error:
                yield Record(line, {}, f"it is not JSON ({error})")
            else:
                is_object = isinstance(value, dict)
                yield Record(line, value) if is_object else Record(line, {}, "it is not an object")
