"""Reads a JSON Schema: follows its references, and multiplies out its unions and intersections."""

import contextlib
import itertools
import math
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from reame_workers.grammar.schema.branch import Branch, Json, SchemaError, asserts

# A small schema can multiply out to any size.
MAX_BRANCHES = 5000
_MAX_STEPS = 200_000
_DATA_KEYWORDS = ("const", "enum", "default", "examples")
_NAME_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_ROOT_ADDRESS = "https://schema.invalid/root"

_Parts = tuple[Json, ...]


class Document:
    def __init__(self, root: Any) -> None:
        self.root = root
        # Schemas are told apart by their identity, since two equal ones may differ in their base.
        self._pointers: dict[int, str] = {}
        self._bases: dict[int, str] = {}
        self._by_address: dict[str, Any] = {_ROOT_ADDRESS: root}
        self._steps = 0
        # Each schema with a `oneOf` that has been read as if it were `anyOf`.
        self.exclusive_unions: dict[int, Json] = {}
        self._index(root, "#", _ROOT_ADDRESS)

    def pointer(self, schema: Json) -> str:
        return self._pointers.get(id(schema), "#")

    def branches(self, schemas: Iterable[Any]) -> list[Branch]:
        """The ways in which a value can be valid under all of the schemas."""
        combined = _product([self._expand(schema, ()) for schema in schemas])
        return [Branch(parts, self.pointer(parts[-1]) if parts else "#") for parts in combined]

    def target(self, schema: Json) -> Any:
        """What the schema's `$ref` refers to."""
        reference = str(schema["$ref"])
        address, fragment = urldefrag(_join(self._bases.get(id(schema), _ROOT_ADDRESS), reference))
        if fragment and not fragment.startswith("/"):
            address, fragment = f"{address}#{fragment}", ""
        # Authors who give a part an `id` often still mean the root by "#".
        for start in [address, _ROOT_ADDRESS] if reference.startswith("#/") else [address]:
            with contextlib.suppress(LookupError, TypeError, ValueError):
                return _at(self._by_address[start], fragment)
        problem = f"`$ref` names {reference[:200]!r}, which is not a part of the schema"
        raise SchemaError(problem, self.pointer(schema))

    def _index(self, node: Any, pointer: str, base: str, *, is_schema: bool = True) -> None:
        if isinstance(node, list):
            for number, each in enumerate(node):
                self._index(each, f"{pointer}/{number}", base)
        if not isinstance(node, dict):
            return
        if is_schema:
            base = self._register(node, base)
            self._pointers[id(node)], self._bases[id(node)] = pointer, base
        for key, each in node.items():
            if not (is_schema and key in _DATA_KEYWORDS):
                holds_names = is_schema and key in _NAME_KEYWORDS
                self._index(each, f"{pointer}/{key}", base, is_schema=not holds_names)

    def _register(self, schema: Json, base: str) -> str:
        """Notes the names that a schema gives itself, and returns the base of its references."""
        if isinstance(name := schema.get("$id", schema.get("id")), str):
            address = _join(base, name).removesuffix("#")
            self._by_address[address], base = schema, urldefrag(address).url
        for keyword in ("$anchor", "$dynamicAnchor"):
            if keyword in schema:
                self._by_address[f"{base}#{schema[keyword]}"] = schema
        return base

    def _expand(self, schema: Any, trail: _Parts) -> list[_Parts]:
        """`trail` holds the schemas that led here, and that describe this same value."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise SchemaError("it is too large with its references written out")
        if isinstance(schema, bool):
            return [()] if schema else []
        if not isinstance(schema, dict):
            raise SchemaError(f"{str(schema)[:50]!r} stands where a schema should")
        if any(schema is each for each in trail):
            problem = "it refers to itself, and never says what the value is"
            raise SchemaError(problem, self.pointer(schema))
        return _product(self._factors(schema, (*trail, schema)))

    def _factors(self, schema: Json, trail: _Parts) -> list[list[_Parts]]:
        """The alternatives of each thing that the schema asks for."""
        own: list[_Parts] = [(schema,) if asserts(schema) else ()]
        # Keys are written in the order in which the schema mentions them.
        factors = [] if "properties" in schema else [own]
        for keyword in schema:
            if keyword == "properties":
                factors.append(own)
            elif keyword == "$ref":
                factors.append(self._expand(self.target(schema), trail))
            elif keyword == "allOf":
                factors += self._options(keyword, trail)
            elif keyword in ("anyOf", "oneOf"):
                factors.append(list(itertools.chain(*self._options(keyword, trail))))
        if "oneOf" in schema:
            self.exclusive_unions[id(schema)] = schema
        return factors

    def _options(self, keyword: str, trail: _Parts) -> list[list[_Parts]]:
        if not isinstance(options := trail[-1][keyword], list):
            raise SchemaError(f"`{keyword}` must be a list", self.pointer(trail[-1]))
        return [self._expand(option, trail) for option in options]


def _product(factors: list[list[_Parts]]) -> list[_Parts]:
    if math.prod(map(len, factors)) > MAX_BRANCHES:
        raise SchemaError(f"its unions give one value more than {MAX_BRANCHES:,} alternatives")
    return [
        tuple({id(part): part for part in itertools.chain(*choice)}.values())
        for choice in itertools.product(*factors)
    ]


def _at(node: Any, pointer: str) -> Any:
    for step in unquote(pointer).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        node = node[int(key) if isinstance(node, list) else key]
    return node


def _join(base: str, reference: str) -> str:
    # urljoin knows no fragments of a URN.
    return base + reference if reference.startswith("#") else urljoin(base, reference)
