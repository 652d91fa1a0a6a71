"""A task's fields as a sheet's columns: the schema that their cells imply, and their values."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from reame.text.cells import parse_number, plain_text

Json = dict[str, Any]

_TRUTHS = {"true": True, "false": False, "yes": True, "no": False}


def infer_schema(fields: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Json:
    """`rows` hold cells by field. Whether a text is a label is left to the gateway to find."""
    properties = {field: _infer([row[field] for row in rows if field in row]) for field in fields}
    return {"type": "object", "properties": properties, "required": list(fields)}


def value_of(cell: object, field: Json) -> Any:
    """What a cell means under its field's schema. A cell that does not fit stays as it is."""
    types, text = _types(field), plain_text(cell)
    if not text:
        return "" if _allows_no_text(field) else [] if "array" in types else None
    if types & {"integer", "number"} and (number := parse_number(cell)) is not None:
        return number
    if "boolean" in types and text.casefold() in _TRUTHS:
        return _TRUTHS[text.casefold()]
    if "string" in types:
        return text
    if isinstance(cell, str) and text.startswith(("[", "{")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
    if isinstance(cell, str) and "array" in types:
        return [part.strip() for part in text.replace(";", ",").split(",") if part.strip()]
    return cell


def may_be_empty(field: Json) -> bool:
    return _allows_no_text(field) or bool(_types(field) & {"null", "array"})


def truth_spellings(cells: Iterable[object]) -> dict[bool, str]:
    """How a column that says `yes` and `no` writes them, so that answers can be written alike."""
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    return {_TRUTHS[text.casefold()]: text for text in texts if text.casefold() in _TRUTHS}


def _infer(cells: list[Any]) -> Json:
    filled = [cell for cell in cells if plain_text(cell)]
    if not filled:
        return {"type": "string"}
    if all(isinstance(cell, list) and all(isinstance(x, str) for x in cell) for cell in filled):
        return {"type": "array", "items": {"type": "string"}}
    if all(plain_text(cell).casefold() in _TRUTHS for cell in filled):
        kind = "boolean"
    else:
        kinds = {type(parse_number(cell)) for cell in filled}
        if not kinds <= {int, float}:
            return {"type": "string"}
        kind = "number" if float in kinds else "integer"
    return {"type": kind if len(filled) == len(cells) else [kind, "null"]}


def _types(field: Json) -> set[str]:
    stated = field.get("type", [])
    types = {stated} if isinstance(stated, str) else set(stated)
    names = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
    types |= {names.get(type(label), "object") for label in field.get("enum", [])}
    options = [*field.get("anyOf", []), *field.get("oneOf", [])]
    return types.union(*(_types(option) for option in options if isinstance(option, dict)))


def _allows_no_text(field: Json) -> bool:
    if "enum" in field:
        return "" in field["enum"]
    return field.get("type") == "string" and not field.keys() & {"minLength", "pattern", "format"}
