"""What a batch needs to know of a user's JSON Schema: which of its fields become columns."""

import re

import msgspec

from reame.batch.rows import Json


def with_its_root_inline(schema: Json) -> Json:
    """Generators put even the outermost object among the definitions."""
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name] if isinstance(definitions := schema.get(section), dict):
            if isinstance(root := definitions.get(name), dict):
                return {key: value for key, value in schema.items() if key != "$ref"} | root
    return schema


def fields_of(schema: Json) -> Json:
    """Each field's schema. Empty if the schema's parts may add fields, which would then be lost."""
    properties = schema.get("properties")
    parts = msgspec.json.encode([schema.get(key) for key in ("allOf", "anyOf", "oneOf")])
    is_whole = "$ref" not in schema and not re.search(rb'"(?:properties|\$ref)":', parts)
    return properties if isinstance(properties, dict) and is_whole else {}
