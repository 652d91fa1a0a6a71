"""The forms that any dialect can ask of an answer. `param` is the request's field that asks."""

from msgspec import UNSET

from reame.protocol.jobs import Constraint
from reame_gateway.api.json_limits import bounded_source
from reame_gateway.message_json import Json

ANY_OBJECT = Constraint("json_schema", '{"type":"object"}')


def schema_constraint(
    schema: Json,
    param: str,
    *,
    strict: bool = False,
    shown: bool | None = None,
    description: str | None = None,
) -> Constraint:
    """OpenAI's APIs have a `description` beside the schema, for the model to read."""
    if description:
        schema = {"description": description} | schema
    source = _source(schema, param)
    return Constraint("json_schema", source, strict, UNSET if shown is None else shown)


def regex_constraint(pattern: str, param: str) -> Constraint:
    return Constraint("regex", _source(pattern, param))


def choice_constraint(choices: list[str], param: str) -> Constraint:
    return Constraint("choice", _source(choices, param))


def grammar_constraint(grammar: str, param: str) -> Constraint:
    return Constraint("grammar", _source(grammar, param))


def _source(value: object, param: str) -> str:
    return bounded_source(value, f"`{param}`", param.partition(".")[0])
