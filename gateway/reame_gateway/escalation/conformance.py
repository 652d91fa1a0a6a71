"""Whether another server's answer keeps to what the job allows, as a worker's always does."""

from typing import Any

import msgspec

from reame.messages import CallPiece, Constraint, Job, Text, Toolbox


def conforms(answer: Text, job: Job) -> bool:
    """Raises ValueError for what is not JSON where it should be."""
    toolbox = job.toolbox or Toolbox(())
    if answer.calls:
        is_few_enough = toolbox.several or len(answer.calls) == 1
        return is_few_enough and all(_is_allowed(call, toolbox) for call in answer.calls)
    return not toolbox.required and (not job.constraint or _meets(answer.text, job.constraint))


def _is_allowed(call: CallPiece, toolbox: Toolbox) -> bool:
    arguments = msgspec.json.decode(call.arguments, type=dict)
    schemas = (tool.parameters for tool in toolbox.callable if tool.name == call.name)
    return any(_is_valid(arguments, msgspec.json.decode(schema)) for schema in schemas)


def _meets(text: str, constraint: Constraint) -> bool:
    match constraint.kind:
        case "choice":
            return text in msgspec.json.decode(constraint.source)
        case "regex":
            return _is_valid(text, {"pattern": f"^(?:{constraint.source})$"})
        case "json_schema":
            return _is_valid(msgspec.json.decode(text), msgspec.json.decode(constraint.source))


def _is_valid(value: object, schema: dict[str, Any]) -> bool:
    import jsonschema_rs  # Most gateways never need its megabytes.

    try:
        # Offline: a caller's `$ref` must not make the gateway fetch a file or a URL.
        validator = jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError:
        return True  # The grammar took this schema, so the fault is not the answer's.
    return validator.is_valid(value)
