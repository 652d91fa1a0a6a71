"""One alternative of a schema: what several schemas, which must all hold, ask of a value."""

import functools
import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

# The keywords that say something only about values of one type.
TYPE_KEYWORDS = {
    "null": set(),
    "boolean": set(),
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "string": {"minLength", "maxLength", "pattern", "format"},
    "array": {
        *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
        *("minItems", "maxItems", "uniqueItems", "contains", "minContains", "maxContains"),
    },
    "object": {
        *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties"),
        *("required", "propertyNames", "minProperties", "maxProperties"),
        *("dependencies", "dependentRequired", "dependentSchemas"),
    },
}
LOGIC_KEYWORDS = {"not", "if", "then", "else", "$dynamicRef", "$recursiveRef"}
_LISTING_KEYWORDS = {"type", "enum", "const"}
_ASSERTIONS = _LISTING_KEYWORDS.union(LOGIC_KEYWORDS, *TYPE_KEYWORDS.values())
_TYPES = (*TYPE_KEYWORDS, "integer")
# No context holds so many characters, items or keys, so a higher maximum says nothing.
_UNREACHABLE_COUNT = 1 << 20
_SHAPES: dict[Any, str] = {list: "a list", dict: "an object", str: "a string"}


class SchemaError(ValueError):
    """Its message is for the schema's author."""

    def __init__(self, problem: str, pointer: str = "#") -> None:
        super().__init__(f"{problem}." if pointer == "#" else f"at {pointer[:300]}, {problem}.")


class Branch:
    """The unions and references of its parts have been followed already, and mean nothing more."""

    def __init__(self, parts: tuple[Json, ...], pointer: str) -> None:
        self.parts, self.pointer = parts, pointer
        self.identity = tuple(map(id, parts))
        self.keywords = _ASSERTIONS & {keyword for part in parts for keyword in part}

    def values(self, keyword: str, shape: Any = object) -> list[Any]:
        """The keyword's value in each part that has it."""
        found = [part[keyword] for part in self.parts if keyword in part]
        if not all(isinstance(value, shape) for value in found):
            problem = f"`{keyword}` must be {_SHAPES.get(shape, 'a number')}"
            raise SchemaError(problem, self.pointer)
        return found

    def count_range(self, of: str) -> tuple[int, int | None]:
        """The least and the most of "Length", "Items" or "Properties"."""
        least = max([0, *self.values(f"min{of}", int | float)])
        most = min([_UNREACHABLE_COUNT, *self.values(f"max{of}", int | float)])
        if least >= _UNREACHABLE_COUNT:
            raise SchemaError(f"`min{of}` is more than any answer can hold", self.pointer)
        return int(least), int(most) if most < _UNREACHABLE_COUNT else None

    @functools.cached_property
    def valid_types(self) -> list[str]:
        """Where "number" is among them, so is "integer"."""
        types = list(_TYPES)
        for named in self.values("type"):
            names = named if isinstance(named, list) else [named]
            if unknown := [name for name in names if name not in _TYPES]:
                raise SchemaError(f"{str(unknown[0])[:50]!r} is not a type", self.pointer)
            types = [it for it in types if it in names or (it == "integer" and "number" in names)]
        return types

    @property
    def types(self) -> list[str]:
        """Those to write. A schema that has `properties` and no `type` still means an object."""
        if self.literals is not None:
            return list(dict.fromkeys(map(_type_of, self.literals)))
        types = self.valid_types
        if "number" in types:
            types = [name for name in types if name != "integer"]
        if "type" in self.keywords:
            return types
        return [name for name in types if TYPE_KEYWORDS[name] & self.keywords] or types

    @functools.cached_property
    def literals(self) -> list[Any] | None:
        """The valid values, if `enum` or `const` lists them."""
        lists = self.values("enum", list) + [[value] for value in self.values("const")]
        if not lists:
            return None
        first, *others = ({canonical(value): value for value in each} for each in lists)
        shared = (value for key, value in first.items() if all(key in it for it in others))
        return [it for it in shared if _type_of(it) in self.valid_types and self._accepts(it)]

    @functools.cached_property
    def _accepts(self) -> Callable[[Any], bool]:
        """Tests a listed value against the other keywords."""
        others = self.keywords - _LISTING_KEYWORDS
        if not others:
            return lambda _: True
        import jsonschema_rs  # Few schemas need its megabytes.

        parts = [{key: part[key] for key in others if key in part} for part in self.parts]
        try:
            return jsonschema_rs.validator_for({"allOf": parts}, offline=True).is_valid
        except ValueError:  # As for a `$ref` inside them. Authors list only values that they mean.
            return lambda _: True

    @functools.cached_property
    def required(self) -> list[str]:
        names = (str(name) for names in self.values("required", list) for name in names)
        return list(dict.fromkeys(names))

    @property
    def declared(self) -> list[str]:
        """The keys that the schema names, in its order."""
        names = [name for each in self.values("properties", dict) for name in each]
        return list(dict.fromkeys([*names, *self.required]))

    def declarations(self, name: str) -> list[Any]:
        return [each[name] for each in self.values("properties", dict) if name in each]

    def item_schemas(self) -> tuple[list[list[Any]], list[Any]]:
        """The schemas of each of a tuple's items, and those of all later items."""
        layouts = list(map(_item_layout, self.parts))
        length = max((len(first) for first, _ in layouts), default=0)
        prefix = [
            [first[index] if index < len(first) else later for first, later in layouts]
            for index in range(length)
        ]
        return prefix, [later for _, later in layouts]


def asserts(schema: Json) -> bool:
    return not _ASSERTIONS.isdisjoint(schema)


def canonical(value: Any) -> str:
    """The same text for values that JSON Schema calls equal."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


def _type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    names = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
    return names.get(type(value), "null")


def _item_layout(schema: Json) -> tuple[list[Any], Any]:
    items = schema.get("items", True)
    if isinstance(items, list):  # The spelling before draft 2020-12.
        return items, schema.get("additionalItems", True)
    first = schema.get("prefixItems")
    return first if isinstance(first, list) else [], items
