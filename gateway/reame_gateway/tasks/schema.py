"""A task's schema as a flat list of fields, and outputs taken apart and put together by it."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jsonschema_rs

from reame.errors import RequestError, bad_request
from reame_gateway.message_json import Json
from reame_gateway.tasks.definition import MAX_FIELDS, MAX_LABELS
from reame_gateway.tasks.examples import Example
from reame_gateway.tasks.field import Field, compile_schema

# After the references have been written out, which can multiply a small schema.
_MAX_NODES = 100_000
_MAX_DEPTH = 64
# Keywords whose values are data, in which a `$ref` is no reference.
_LITERALS = ("const", "enum", "default", "examples")


class Schema:
    def __init__(self, source: Json) -> None:
        """Raises RequestError if no task can have this schema."""
        self.whole = _without_references(source)
        if not _has_fields(self.whole):
            raise _unusable('must be an object with fields: {"type": "object", "properties": {…}}')
        try:
            self._validator = compile_schema(self.whole)
            fields = list(_fields(self.whole, ()))
        except jsonschema_rs.ValidationError as error:
            raise _unusable(f"is not a JSON Schema: {error.message[:300]}") from None
        self.fields = {field.name: field for field in fields}
        if len(fields) > MAX_FIELDS:
            raise _unusable(f"has {len(fields)} fields, and {MAX_FIELDS} is the most")
        if len(self.fields) < len(fields):
            raise _unusable("has a field with a dot in its name, and a nested one of that name")
        if any(len(field.labels) > MAX_LABELS for field in fields):
            raise _unusable(f"has a field with more than {MAX_LABELS} labels")

    def values_of(self, output: Json) -> dict[str, Any]:
        """By field name. Raises ValueError, naming the field, if the output does not fit."""
        return {name: self.fields[name].coerce(value) for name, value in self._flat(output, "")}

    def fitting(self, examples: Iterable[Example]) -> Iterator[Example]:
        """The examples with those of their values that fit, since the schema may have changed."""
        for example in examples:
            values = {}
            for name, field in self.fields.items():
                with contextlib.suppress(KeyError, ValueError):
                    values[name] = field.coerce(example.values[name])
            if values:
                # The same object where it can be, since a task may hold 100,000.
                yield example if values == example.values else example._replace(values=values)

    def output_of(self, values: Mapping[str, Any]) -> Json:
        """Without the optional fields that are absent."""
        return self.nested(values, with_absent=False)

    def nested(self, values: Mapping[str, Any], *, with_absent: bool = True) -> Json:
        """The inverse of `values_of`."""
        output: Json = {}
        for name, field in self.fields.items():
            if name in values:
                *parents, key = field.path
                parent = functools.reduce(lambda it, step: it.setdefault(step, {}), parents, output)
                if with_absent or not field.is_absent(values[name]):
                    parent[key] = values[name]
        return output

    def accepts(self, output: object) -> bool:
        return self._validator.is_valid(output)

    def _flat(self, output: Json, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in output.items():
            name = prefix + key
            if name in self.fields:
                yield name, value
            elif not any(each.startswith(f"{name}.") for each in self.fields):
                known = ", ".join(self.fields)
                raise ValueError(f"{name[:100]!r} is not one of the task's fields ({known})")
            elif isinstance(value, dict):
                yield from self._flat(value, f"{name}.")
            else:
                raise ValueError(f"{name!r} must be an object")


def _has_fields(schema: object) -> bool:
    return (
        isinstance(schema, dict)
        and schema.get("type", "object") == "object"
        and isinstance(schema.get("properties"), dict)
        and bool(schema["properties"])
    )


def _fields(parent: Json, path: tuple[str, ...]) -> Iterator[Field]:
    parent.setdefault("type", "object")  # Or a model that writes it whole may write anything.
    for key, schema in parent["properties"].items():
        if _has_fields(schema):
            yield from _fields(schema, (*path, key))
        elif schema is not False:
            own = schema if isinstance(schema, dict) else {}
            yield Field((*path, key), own, is_required=key in parent.get("required", ()))


def _without_references(root: Json) -> Json:
    """Each field's schema can then stand alone."""
    nodes = itertools.count()

    def expand(node: Any, depth: int, *, is_schema: bool = True) -> Any:
        if depth > _MAX_DEPTH or next(nodes) > _MAX_NODES:
            raise _unusable("refers to itself, or is too large with its references written out")
        if isinstance(node, list):
            return [expand(each, depth + 1) for each in node]
        if not isinstance(node, dict):
            return node
        if not is_schema:
            return {name: expand(each, depth + 1) for name, each in node.items()}
        if isinstance(reference := node.get("$ref"), str):
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return expand(_look_up(root, reference) | beside, depth + 1)
        return {
            key: value
            if key in _LITERALS
            else expand(value, depth + 1, is_schema=key != "properties")
            for key, value in node.items()
            if key not in ("$defs", "definitions", "$schema", "$id")
        }

    return dict(expand(root, 0))


def _look_up(root: Json, reference: str) -> Json:
    start, *steps = reference.split("/")
    found: object = root if start == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    if not isinstance(found, dict):
        raise _unusable(f"refers to {reference[:200]!r}, which is not a part of it")
    return found


def _unusable(reason: str) -> RequestError:
    return bad_request(f"The task's `schema` {reason}.", "schema")
