"""Writes a constraint, or a tool's parameters, as an llguidance grammar."""

import functools
import json

import llguidance

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Tool, Toolbox
from reame_workers.grammar.schema.compiler import Compiled, compile_schema

# One request may have 128 tools.
_CACHED_SCHEMAS = 256


def constraint_source(constraint: Constraint) -> str:
    """Raises ValueError if the constraint cannot be a grammar."""
    match constraint.kind:
        case "json_schema":
            return _from_lark(_answer(constraint).lark)
        case "regex":
            return llguidance.LLMatcher.grammar_from_regex(constraint.source)
        case "choice":
            return _from_lark(llguidance.grammar_from("choice", constraint.source))
        case "grammar":
            return _from_lark(llguidance.grammar_from("gbnf", constraint.source))


def arguments_source(tool: Tool) -> str:
    return _from_lark(_arguments(tool).lark)


def value_source(schema: object) -> str:
    """For one of a tool's arguments."""
    return _from_lark(_compiled(json.dumps(schema), strict=False).lark)


def loosened_keywords(constraint: Constraint | None, toolbox: Toolbox | None) -> tuple[str, ...]:
    """The keywords of these schemas that an answer may break."""
    schemas = list(map(_arguments, toolbox.callable if toolbox else ()))
    if constraint and constraint.kind == "json_schema":
        schemas.append(_answer(constraint))
    return tuple(sorted({keyword for schema in schemas for keyword in schema.loosened}))


def _answer(constraint: Constraint) -> Compiled:
    return _compiled(constraint.source, constraint.strict)


def _arguments(tool: Tool) -> Compiled:
    try:
        return _compiled(tool.parameters, tool.strict, is_object=True)
    except ValueError as error:
        raise ValueError(f"in the tool {tool.name!r}, {error}") from None


@functools.lru_cache(_CACHED_SCHEMAS)
def _compiled(source: str, strict: bool, *, is_object: bool = False) -> Compiled:
    schema = json.loads(source)
    try:
        compiled = compile_schema({"type": "object", **schema} if is_object else schema)
    except RecursionError:
        raise ValueError("its references or patterns are nested too deeply.") from None
    if strict and compiled.loosened:
        keyword, pointer = min(compiled.loosened.items())
        raise ValueError(
            f"`strict` promises every keyword, and no grammar can enforce the `{keyword}` at "
            f"{pointer[:300]}. Remove it, or leave `strict` out to have only that one loosened."
        )
    return compiled


def _from_lark(lark: str) -> str:
    return json.dumps({"grammars": [{"lark_grammar": lark}]})
