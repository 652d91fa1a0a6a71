"""Writes what a job allows as one llguidance grammar: a thought, then an answer or tool calls."""

import json
from typing import Any, NamedTuple

import llguidance

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Tool, Toolbox
from reame_workers import markup
from reame_workers.markup import Thought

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
_ANYTHING = "/(?s:.*)/"


class OutputSpec(NamedTuple):
    constraint: Constraint | None
    toolbox: Toolbox | None = None
    thought: Thought = "never"


def grammar_source(spec: OutputSpec) -> str:
    constraint, toolbox, thought = spec
    if constraint and not toolbox and thought == "never":
        return _constraint_source(constraint)
    parts = {"answer": _constraint_source(constraint)} if constraint else {}
    tools = toolbox.callable if toolbox else []
    parts |= {f"arguments{number}": _arguments_source(tool) for number, tool in enumerate(tools)}
    rules = _start_rules(spec) + (_call_rules(tools, toolbox.several) if toolbox else [])
    # Each schema is a separate grammar, so that it keeps its own $defs and options.
    named = [{**json.loads(source)["grammars"][0], "name": name} for name, source in parts.items()]
    return json.dumps({"grammars": [{"lark_grammar": "\n".join(rules)}, *named]})


def _start_rules(spec: OutputSpec) -> list[str]:
    constraint, toolbox, thought = spec
    required = toolbox is not None and toolbox.required
    if not constraint and not required:  # Any text is allowed, which includes a thought.
        return [
            "start: TEXT | lead calls",
            f"TEXT: {_ANYTHING}",
            f"lead[lazy]: TEXT {_quoted(markup.CALL_OPEN)}",
        ]
    bodies = [] if required else ["@answer"]
    bodies += [f"{_quoted(markup.CALL_OPEN)} calls"] if toolbox else []
    opening = {
        "never": "",
        "begun": 'thought "\\n\\n"',
        "optional": f'({_quoted(markup.THOUGHT_OPEN)} thought "\\n\\n")?',
    }[thought]
    return [
        f"start: {opening} ({' | '.join(bodies)})",
        f"thought[lazy]: {_ANYTHING} {_quoted(markup.THOUGHT_CLOSE)}",
    ]


def _call_rules(tools: list[Tool], several: bool) -> list[str]:
    choices = " | ".join(
        f"{_quoted(markup.BEFORE_NAME + tool.name + markup.AFTER_NAME)} @arguments{number}"
        for number, tool in enumerate(tools)
    )
    another = _quoted(f"\n{markup.CALL_OPEN}")
    return [
        f"calls: call ({another} call)*" if several else "calls: call",
        f"call: ({choices}) {_quoted(markup.AFTER_ARGUMENTS)}",
    ]


def _constraint_source(constraint: Constraint) -> str:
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


def _arguments_source(tool: Tool) -> str:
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


def _quoted(text: str) -> str:
    return json.dumps(text)
