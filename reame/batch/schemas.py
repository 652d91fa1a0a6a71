"""What a batch needs to know of a user's JSON Schema: which of its fields become columns."""

import re

import msgspec

from reame.batch.rows import Json


def with_its_root_inline(schema: Json) -> Json:
    """Generators put even the outermost object among the definitions."""
    if (root := _referred_to(schema, schema)) is None:
        return schema
    return {key: value for key, value in schema.items() if key != "$ref"} | root


def fields_of(schema: Json) -> Json:
    """Each field's schema. Empty if the schema's parts may add fields, which would then be lost."""
    properties = schema.get("properties")
    parts = msgspec.json.encode([schema.get(key) for key in ("allOf", "anyOf", "oneOf")])
    is_whole = "$ref" not in schema and not re.search(rb'"(?:properties|\$ref)":', parts)
    return properties if isinstance(properties, dict) and is_whole else {}


def has_descriptions(schema: Json) -> bool:
    """Whether its author wrote any of it for the model. Otherwise the prompt is all that they meant
    the model to read."""
    return b'"description":"' in msgspec.json.encode(schema)


def closed_fields(schema: Json) -> list[str]:
    """Those that are a label, a boolean or a list of labels."""

    def is_closed(field: object) -> bool:
        if not isinstance(field, dict):
            return False
        field = _referred_to(field, schema) or field
        return "enum" in field or field.get("type") == "boolean" or _lists_labels(field, schema)

    return [name for name, field in fields_of(schema).items() if is_closed(field)]


def _lists_labels(field: Json, root: Json) -> bool:
    items = field.get("items")
    return isinstance(items, dict) and "enum" in (_referred_to(items, root) or items)


def _referred_to(schema: Json, root: Json) -> Json | None:
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name] if isinstance(definitions := root.get(section), dict):
            if isinstance(found := definitions.get(name), dict):
                return found
    return None
