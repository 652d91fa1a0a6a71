"""Reads the form that a request asks of its answer."""

from typing import TypeVar

from reame.errors import bad_request
from reame.protocol.jobs import Constraint
from reame_gateway.api import constraints
from reame_gateway.api.openai.bodies import GenerationBody, JsonSchemaBody, ResponseFormat

_Value = TypeVar("_Value")


def constraint_of(body: GenerationBody) -> Constraint | None:
    form = body.response_format or ResponseFormat("text")
    match form.type:
        case "text":
            return None
        case "json_object":
            return constraints.ANY_OBJECT
        case "json_schema":
            named = form.json_schema or JsonSchemaBody()
            given = _given(named.schema, "json_schema.schema")
            return constraints.schema_constraint(*given, strict=bool(named.strict))
        case "regex":
            return constraints.regex_constraint(*_given(form.regex, "regex"))
        case "choice":
            return constraints.choice_constraint(*_given(form.choices, "choices"))


def _given(value: _Value | None, field: str) -> tuple[_Value, str]:
    param = f"response_format.{field}"
    if value is None:
        raise bad_request(f"`{param}` is missing.", "response_format")
    return value, param
