"""One field of a task: the values that it takes, and when two of them are the same."""

import contextlib
import unicodedata
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jsonschema_rs
import msgspec

from reame_gateway.message_json import Json

# As spreadsheets and forms write them.
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EMPTY_VALUES: tuple[Any, ...] = ("", None, [])


class Label(NamedTuple):
    value: Any
    description: str = ""


def value_key(value: object) -> Hashable:
    """Equal for values that differ only in case, spaces, or the order of a list."""
    match value:
        case None | "" | []:
            return ""
        case str():
            return "".join(unicodedata.normalize("NFKC", value).casefold().split())
        case list():
            return frozenset(map(value_key, value))
        case dict():
            return frozenset((key, value_key(each)) for key, each in value.items())
        case float() if value.is_integer():
            return str(int(value))
        case _:
            return msgspec.json.encode(value).decode()


def compile_schema(schema: Json) -> jsonschema_rs.Validator:
    # Offline, so that no schema can make the gateway fetch a file or a URL.
    return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)


class Field:
    def __init__(self, path: tuple[str, ...], schema: Json, *, is_required: bool) -> None:
        self.path, self.name, self.schema = path, ".".join(path), schema
        self.description = str(schema.get("description", ""))
        self._is_required = is_required
        self._validator = compile_schema(schema)
        lists = [each for each in _branches(schema) if "array" in _types(each)]
        self.is_list, self.list_schema = bool(lists), lists[0] if lists else {}
        items = lists[0].get("items") if lists else schema
        # Of the value itself, or of a list's items. Empty unless the schema lists them all.
        self.labels = _labels(items) if isinstance(items, dict) else []
        self._labels_by_key = {value_key(label.value): label.value for label in self.labels[::-1]}

    def accepts(self, value: object) -> bool:
        return self._validator.is_valid(value) or self.is_absent(value)

    def is_absent(self, value: object) -> bool:
        """None stands for an optional field that is left out, unless it may be null."""
        return value is None and not self._is_required and not self._validator.is_valid(None)

    def coerce(self, given: object) -> Any:
        """The valid value that a person meant. Raises ValueError if there is none."""
        for value in self._readings(given.strip() if isinstance(given, str) else given):
            if self.accepts(value):
                return value
        problem = next(self._validator.iter_errors(given), None)
        reason = problem.message if problem else "it must not be blank"
        raise ValueError(f"{self.name!r} does not fit the schema: {reason[:300]}")

    def _readings(self, given: object) -> Iterator[Any]:
        yield given
        if given in _EMPTY_VALUES:
            yield from _EMPTY_VALUES
        elif self.is_list:
            items = {
                value_key(item): item for item in (given if isinstance(given, list) else [given])
            }
            yield [self._labels_by_key.get(key, item) for key, item in items.items()]
        elif not isinstance(given, list | dict):
            key = str(value_key(given))
            yield from (known[key] for known in (self._labels_by_key, _BOOLEANS) if key in known)
            if not isinstance(given, str):
                yield key
                return
            with contextlib.suppress(ValueError):
                yield msgspec.json.decode(given, type=int | float)


def _branches(schema: Json) -> list[Json]:
    alternatives = schema.get("anyOf") or schema.get("oneOf") or [schema]
    if len(together := schema.get("allOf", ())) == 1:
        alternatives = together
    return [each for each in alternatives if isinstance(each, dict)]


def _types(schema: Json) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _labels(schema: Json) -> list[Label]:
    labels: list[Label] = []
    for branch in _branches(schema):
        if "const" in branch:
            labels.append(
                Label(branch["const"], branch.get("description") or branch.get("title", ""))
            )
        elif "enum" in branch:
            labels += map(Label, branch["enum"])
        elif (types := set(_types(branch))) and types <= {"boolean", "null"}:
            values = [True, False] * ("boolean" in types) + [None] * ("null" in types)
            labels += map(Label, values)
        else:
            return []
    return labels
