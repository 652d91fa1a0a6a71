"""Whether another server's answer keeps to what the job allows, as a worker's always does.

The libraries are loaded on first use, since most gateways never need their megabytes.
"""

import contextlib

import msgspec

from reame.protocol.events import CallPiece, Text
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import Toolbox, toolbox_of


def conforms(answer: Text, job: Generate) -> bool:
    """Raises ValueError for what is not JSON where it should be."""
    toolbox, constraint, text = toolbox_of(job.prompt) or Toolbox(()), job.constraint, answer.text
    if answer.calls:
        is_few_enough = toolbox.several or len(answer.calls) == 1
        return is_few_enough and all(_is_allowed(call, toolbox) for call in answer.calls)
    if toolbox.required or not constraint:
        return not toolbox.required
    match constraint.kind:
        case "choice":
            choices: list[str] = msgspec.json.decode(constraint.source)
            return text in choices
        case "regex" | "grammar":
            return _matches(text, constraint, may_be_cut=bool(job.stop))
        case "json_schema":
            return _is_valid(msgspec.json.decode(text), constraint.source)


def _is_allowed(call: CallPiece, toolbox: Toolbox) -> bool:
    arguments = msgspec.json.decode(call.arguments, type=dict)
    schemas = (tool.parameters for tool in toolbox.callable if tool.name == call.name)
    return any(_is_valid(arguments, schema) for schema in schemas)


def _matches(text: str, constraint: Constraint, *, may_be_cut: bool) -> bool:
    from llguidance import LLMatcher, LLTokenizer, grammar_from

    grammar = grammar_from(constraint.kind, constraint.source)
    matcher = LLMatcher(LLTokenizer("byte"), grammar, log_level=0)
    return matcher.consume_tokens(list(text.encode())) and (may_be_cut or matcher.is_accepting())


def _is_valid(value: object, schema: str) -> bool:
    """False too under a schema that no draft's rules can read."""
    import jsonschema_rs

    for build in (jsonschema_rs.validator_for, jsonschema_rs.Draft7Validator):
        with contextlib.suppress(jsonschema_rs.ValidationError):
            # Offline: a caller's `$ref` must not make the gateway fetch a file or a URL.
            return build(schema, validate_formats=True, offline=True).is_valid(value)
    return False
