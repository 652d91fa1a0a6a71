"""What a language model is asked about a row, and how its answer is read."""

import json
import re
from collections.abc import Sequence

from msgspec.structs import replace

from reame.protocol.jobs import Constraint, Generate, Sampling
from reame.protocol.prompts import ChatPrompt, Message
from reame_gateway.learning.tokens import tokenize
from reame_gateway.message_json import Json
from reame_gateway.tasks.examples import Example, Input, cells_of
from reame_gateway.tasks.plan import FieldPlan

# A copied value is held to spans of this many tokens, while the grammar for that stays small.
_LONGEST_SPAN, _MOST_TOKENS_TO_HOLD = 16, 300
_PLAIN_KEYWORDS = (
    "type",
    "enum",
    "const",
    "required",
    "additionalProperties",
    "minItems",
    "maxItems",
)
_REGEX_SYNTAX = re.compile(r"[\\.+*?()|\[\]{}^$]")

# An example's input, and the answer that is shown for it.
Shot = tuple[Input, Json]


def values_job(
    instructions: str, plans: Sequence[FieldPlan], examples: Sequence[Example], given: Input
) -> Generate:
    """Asks for the open fields alone. Each keeps its key, although that costs steps: a small model
    that is given a bare list to write, or may skip keys, leaves most values empty."""
    names = [plan.field.name for plan in plans]
    form = "\n".join(["Reply with a JSON object with these keys:", *map(_describe, plans)])
    shots = [(each.input, {name: each.values[name] for name in names}) for each in examples]
    schemas = [
        _held_to_input(plan, given) if plan.is_copied else plan.field.schema for plan in plans
    ]
    schema = object_schema(dict(zip(names, schemas, strict=True)))
    return replace(_job([instructions, form], shots, given, schema), logprobs=0)


def object_job(instructions: str, schema: Json, shots: Sequence[Shot], given: Input) -> Generate:
    """Asks for a whole object, in terms that any OpenAI endpoint takes."""
    form = f"Reply with a JSON object that follows this schema:\n{_json(schema)}"
    return _job([instructions, form], shots, given, schema)


def loosened(job: Generate) -> Generate:
    """With only the keywords that every grammar can express. The answer must then be checked."""

    def loose(schema: object) -> object:
        if isinstance(schema, list):
            return list(map(loose, schema))
        if not isinstance(schema, dict):
            return schema
        kept = {key: schema[key] for key in schema if key in _PLAIN_KEYWORDS}
        if "properties" in schema:
            kept["properties"] = {name: loose(each) for name, each in schema["properties"].items()}
        nested = {"items": schema.get("items"), "anyOf": schema.get("anyOf") or schema.get("oneOf")}
        return kept | {key: loose(each) for key, each in nested.items() if each}

    assert job.constraint
    source = _json(loose(json.loads(job.constraint.source)))
    return replace(job, constraint=replace(job.constraint, source=source))


def object_schema(properties: Json) -> Json:
    rules = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **rules}


def _job(system: Sequence[str], shots: Sequence[Shot], given: Input, schema: Json) -> Generate:
    messages = [Message("system", "\n\n".join(filter(None, system)))]
    for shown, answer in shots:
        messages += [Message("user", _text(shown)), Message("assistant", _json(answer))]
    prompt = ChatPrompt((*messages, Message("user", _text(given))))
    constraint = Constraint("json_schema", _json(schema))
    return Generate(prompt, Sampling(temperature=0), constraint=constraint, streamed=False)


def _describe(plan: FieldPlan) -> str:
    field = plan.field
    rules = {key: rule for key, rule in field.schema.items() if key not in ("title", "description")}
    notes = [field.description, "" if rules == {"type": "string"} else _json(rules)]
    notes.append("copied from the text" if plan.is_copied else "")
    return ": ".join(filter(None, [f"- {field.name}", "; ".join(filter(None, notes))]))


def _held_to_input(plan: FieldPlan, given: Input) -> Json:
    """The field's schema, narrowed to runs of the input's tokens and to its empty values."""
    cells = cells_of(given)
    tokens = tokenize(cells)
    has_own_rules = plan.field.schema.keys() - {"type", "title", "description", "default"}
    if (
        has_own_rules
        or "string" not in plan.field.schema.get("type", "")
        or not 0 < len(tokens) <= _MOST_TOKENS_TO_HOLD
    ):
        return plan.field.schema
    runs = []
    for start, first in enumerate(tokens):
        run = [
            each for each in tokens[start : start + _LONGEST_SPAN] if each.column == first.column
        ]
        ends = [token.start + len(token.text) for token in run]
        pieces = [
            cells[first.column][a:b] for a, b in zip([first.start, *ends], ends, strict=False)
        ]
        escaped = [_REGEX_SYNTAX.sub(r"\\\g<0>", piece) for piece in pieces]
        runs.append("(".join(escaped) + ")?" * (len(run) - 1))
    return plan.field.schema | {"pattern": f"^({'|'.join(dict.fromkeys(runs))})?$"}


def _text(given: Input) -> str:
    cells = cells_of(given)
    return "\n".join(f"{name}: {text}" if name else text for name, text in cells.items())


def _json(value: object) -> str:
    """Spaced as the grammar spaces the answer, so that the examples show exactly that."""
    return json.dumps(value, ensure_ascii=False)
