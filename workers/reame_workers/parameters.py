"""Reads a tool's schema for the syntaxes that write arguments key by key.

Only simple shapes are recognised. Any other value is written as JSON, under its whole schema.
"""

import json
import re
from typing import Any, NamedTuple

from reame.protocol.prompts import Tool

# JSON Schema's keywords that limit a value. Any other is an annotation.
_KEYWORDS = re.compile(
    r"type|enum|const|format|pattern|multipleOf|required|items|contains|not|if|\$ref|\$dynamicRef"
    r"|(all|any|one)Of|(min|max|exclusive|dependen|propert)\w*|\w+(Items|Properties)"
)
_MOST_REFERENCES = 16
# A number, a constant, or a key that needs no quotes.
WORD = re.compile(r"[\w.+$@-]*")


class Property(NamedTuple):
    name: str
    schema: Any
    required: bool


class PlainString(NamedTuple):
    # Empty if any text will do.
    choices: tuple[str, ...] = ()
    min_length: int = 0
    max_length: int | None = None
    nullable: bool = False


class Parameters:
    def __init__(self, tool: Tool) -> None:
        self._root = {"type": "object", **json.loads(tool.parameters)}
        # None if the arguments cannot be written as a list of known keys.
        self.properties = self.properties_of(self._root)

    def rules_of(self, schema: Any) -> dict[str, Any]:
        """The keywords that limit a value, with a reference replaced by what it refers to."""
        for _ in range(_MOST_REFERENCES):
            if not isinstance(schema, dict):
                break
            rules = {key: rule for key, rule in schema.items() if _KEYWORDS.fullmatch(key)}
            match rules:
                case {"$ref": str(pointer)} if rules.keys() <= {"$ref", "type"}:
                    schema = self._at(pointer)
                case {"allOf": [only]} if len(rules) == 1:
                    schema = only
                case _:
                    return rules
        return {}

    def properties_of(self, schema: Any) -> list[Property] | None:
        rules = self.rules_of(schema)
        known = {"type", "properties", "required", "additionalProperties"}
        if rules.get("type") != "object" or rules.keys() - known:
            return None
        listed, required = rules.get("properties", {}), rules.get("required", [])
        if not isinstance(listed, dict) or not isinstance(required, list):
            return None
        if not set(map(str, required)) <= listed.keys():
            return None
        # A tool that lists nothing takes no arguments, but such an object inside is a free map.
        if not listed and rules.get("additionalProperties", schema is not self._root) is not False:
            return None
        allowed = {name: each for name, each in listed.items() if each is not False}
        return [Property(name, each, name in required) for name, each in allowed.items()]

    def string_of(self, schema: Any) -> PlainString | None:
        rules = self.rules_of(schema)
        match rules:
            case {"anyOf": [inner, {"type": "null"}] | [{"type": "null"}, inner]} if (
                len(rules) == 1
            ):
                found = _plain_string(self.rules_of(inner))
                return found and found._replace(nullable=True)
            case {"type": ["string", "null"] | ["null", "string"]} if "enum" not in rules:
                found = _plain_string(rules | {"type": "string"})
                return found and found._replace(nullable=not found.choices)
        return _plain_string(rules)

    def standalone(self, schema: Any) -> Any:
        """A part of the schema, together with whatever its references need."""
        if not isinstance(schema, dict) or '"$ref"' not in json.dumps(schema):
            return schema
        root = {key: rule for key, rule in self._root.items() if key not in ("$id", "$schema")}
        return json.loads(json.dumps(schema | {"$defs": {"root": root}}), object_hook=_repointed)

    def _at(self, pointer: str) -> Any:
        start, *steps = pointer.split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            found = found.get(step) if isinstance(found, dict) else None
        return found


def _repointed(schema: dict[str, Any]) -> dict[str, Any]:
    pointer = schema.get("$ref")
    if isinstance(pointer, str) and pointer.startswith("#"):
        return schema | {"$ref": f"#/$defs/root{pointer[1:]}"}
    return schema


def _plain_string(rules: dict[str, Any]) -> PlainString | None:
    others = {key: rule for key, rule in rules.items() if (key, rule) != ("type", "string")}
    choices = [others["const"]] if "const" in others else others.get("enum")
    if isinstance(choices, list) and choices and len(others) == 1:
        return PlainString(tuple(choices)) if all(isinstance(c, str) for c in choices) else None
    if rules.get("type") != "string" or others.keys() - {"minLength", "maxLength"}:
        return None
    if not all(type(limit) is int and 0 <= limit < 2**31 for limit in others.values()):
        return None
    return PlainString((), others.get("minLength", 0), others.get("maxLength"))
