"""Writes a constraint, or a tool's parameters, as an llguidance grammar."""

import json
from typing import Any

import llguidance

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Tool

# Flexible white space would let a model pad for ever, and would leave almost no token forced.
_JSON_STYLE: Any = {
    "whitespace_flexible": False,
    "whitespace_pattern": None,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    # Otherwise a model that starts \u00e9 is steered to a control character.
    "json_allow_general_unicode_escapes": True,
}
_BOUNDS = ("pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


def constraint_source(constraint: Constraint) -> str:
    match constraint.kind:
        case "json_schema":
            return llguidance.LLMatcher.grammar_from_json_schema(
                constraint.source, overrides=_JSON_STYLE
            )
        case "regex":
            return llguidance.LLMatcher.grammar_from_regex(constraint.source)
        case "choice":
            lark = llguidance.grammar_from("choice", constraint.source)
            return json.dumps({"grammars": [{"lark_grammar": lark}]})


def arguments_source(tool: Tool) -> str:
    schema = {"type": "object", **json.loads(tool.parameters)}
    # If extra properties are allowed, a small model invents them without end.
    listed, required = schema.get("properties"), schema.get("required")
    lists_all = isinstance(listed, dict) and not (
        isinstance(required, list) and any(str(name) not in listed for name in required)
    )
    if lists_all and not schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        schema.setdefault("additionalProperties", False)
    # Frameworks generate these schemas, often with formats that llguidance does not know.
    style: Any = _JSON_STYLE | {"lenient": not tool.strict}
    source = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema), overrides=style)
    if tool.strict or not llguidance.LLMatcher.validate_grammar(source):
        return source
    loose = json.loads(json.dumps(schema), object_hook=_without_bounds)
    return llguidance.LLMatcher.grammar_from_json_schema(json.dumps(loose), overrides=style)


def _without_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """Drops the keywords that llguidance may refuse, such as a pattern with lookahead or a huge
    limit. A property that merely has such a name is kept."""
    return {k: v for k, v in schema.items() if k not in _BOUNDS or isinstance(v, dict | bool)}
