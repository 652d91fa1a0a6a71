"""Reads the form that a request asks of its answer, in OpenAI's spelling or another server's."""

from collections.abc import Iterator
from typing import Any

import msgspec

from reame.errors import bad_request
from reame.protocol.jobs import Constraint
from reame_gateway.api import constraints
from reame_gateway.api.fields import refuse
from reame_gateway.api.openai.bodies import FormatFields, ResponseFormat, StructuredOutputs
from reame_gateway.message_json import Json


def constraint_of(body: FormatFields) -> Constraint | None:
    asked = dict(_asked(body))
    forms = {(each.kind, each.source): each for each in reversed(asked.values())}
    if len(forms) > 1:  # Beside a schema, JSON mode adds nothing.
        forms.pop((constraints.ANY_OBJECT.kind, constraints.ANY_OBJECT.source), None)
    if len(forms) > 1:
        names = " and ".join(f"`{name}`" for name in asked)
        raise bad_request(f"{names} ask for different forms: give one.", "response_format")
    constraint = next(iter(forms.values()), None)
    if constraint and body.show_schema is not None:
        return msgspec.structs.replace(constraint, shown=body.show_schema)
    return constraint


def _asked(body: FormatFields) -> Iterator[tuple[str, Constraint]]:
    if body.response_format and body.response_format.type != "text":
        yield "response_format", _response_format(body.response_format)
    nested = body.structured_outputs or StructuredOutputs()
    refuse(structural_tag=nested.structural_tag)
    if nested.json_object:
        yield "structured_outputs.json_object", constraints.ANY_OBJECT
    spellings: list[tuple[Any, str, Any]] = [
        (_schema, "json_schema", body.json_schema),
        (_schema, "guided_json", body.guided_json),
        (_schema, "structured_outputs.json", nested.json),
        (constraints.regex_constraint, "regex", body.regex),
        (constraints.regex_constraint, "guided_regex", body.guided_regex),
        (constraints.regex_constraint, "structured_outputs.regex", nested.regex),
        (constraints.choice_constraint, "guided_choice", body.guided_choice),
        (constraints.choice_constraint, "structured_outputs.choice", nested.choice),
        (constraints.grammar_constraint, "grammar", body.grammar),
        (constraints.grammar_constraint, "ebnf", body.ebnf),
        (constraints.grammar_constraint, "guided_grammar", body.guided_grammar),
        (constraints.grammar_constraint, "structured_outputs.grammar", nested.grammar),
    ]
    for read, param, value in spellings:
        if value not in (None, ""):  # llama-server's clients send an empty grammar for none.
            yield param, read(value, param)


def _response_format(form: ResponseFormat) -> Constraint:
    match form:
        case ResponseFormat("json_schema", json_schema=named) if named and named.schema is not None:
            param = "response_format.json_schema.schema"
            return constraints.schema_constraint(
                named.schema, param, strict=bool(named.strict), description=named.description
            )
        case ResponseFormat("json_schema" | "json_object", schema=dict(schema)):
            return constraints.schema_constraint(schema, "response_format.schema")
        case ResponseFormat("json_object"):
            return constraints.ANY_OBJECT
        case ResponseFormat("regex", regex=str(pattern)):
            return constraints.regex_constraint(pattern, "response_format.regex")
        case ResponseFormat("choice", choices=list(choices)):
            return constraints.choice_constraint(choices, "response_format.choices")
    field = {"json_schema": "json_schema.schema", "choice": "choices"}.get(form.type, form.type)
    raise bad_request(f"`response_format.{field}` is missing.", "response_format")


def _schema(schema: Json | str, param: str) -> Constraint:
    try:
        value = msgspec.json.decode(schema, type=Json) if isinstance(schema, str) else schema
    except (msgspec.DecodeError, RecursionError):
        raise bad_request(f"`{param}` must be a JSON Schema, or its text.", param) from None
    return constraints.schema_constraint(value, param)
