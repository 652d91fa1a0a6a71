"""Renders a model's own chat template, in a sandbox, as Hugging Face's transformers would."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from reame.errors import UserError, bad_request
from reame.protocol.prompts import Message

# The reasoning field that stands for a part of the content, as Mistral's templates take it.
CONTENT_PART = "content"


class InputForm(NamedTuple):
    """How a template wants its input, in what templates differ on."""

    reasoning_field: str = "reasoning_content"
    # Whether every assistant's message must have that field.
    needs_reasoning: bool = False
    # Whether `tools` must be a list even when there are none.
    needs_tools: bool = False
    arguments_as_text: bool = False


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Blank(jinja2.Undefined):
    """Templates add optional fields, such as a description, to text without testing for them."""

    def __add__(self, other: Any) -> Any:
        return other if isinstance(other, str) else self._fail_with_undefined_error()

    __radd__ = __add__


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _tojson(value: object, **options: Any) -> str:
    # Jinja's own filter escapes HTML and sorts keys, which no model was trained on.
    return json.dumps(value, **{"ensure_ascii": False, **options})


class ChatTemplate:
    def __init__(self, source: str, bos_text: str, eos_text: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=_Blank,
            extensions=["jinja2.ext.loopcontrols", _GenerationTag],
        )
        environment.filters["tojson"] = _tojson
        environment.globals.update(
            bos_token=bos_text, eos_token=eos_text, raise_exception=_raise_exception
        )
        # Today's date at the top of every prompt would void all cached prefixes at midnight. A
        # template that can do without a clock gets none.
        if not re.search(r"strftime_now\s+is\s+defined", source):
            environment.globals["strftime_now"] = lambda _pattern: "unknown"
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise UserError(
                f"this model's chat template is not valid Jinja ({error}): use another GGUF of it"
            ) from None

    def render(
        self,
        messages: Sequence[Message],
        *,
        generation_prompt: bool,
        tools: Sequence[dict[str, Any]] = (),
        thinking: bool | None = None,
        form: InputForm = InputForm(),  # noqa: B008
    ) -> str:
        switches = {} if thinking is None else {"enable_thinking": thinking, "thinking": thinking}
        try:
            return self._template.render(
                messages=[_as_openai(message, form) for message in messages],
                add_generation_prompt=generation_prompt,
                tools=list(tools) if tools or form.needs_tools else None,
                **switches,
            )
        # A template can raise anything, and a retry would fail again, so report a bad request.
        except Exception as error:
            raise bad_request(
                f"The model's chat template refused these messages: {error}", "messages"
            ) from None


def _as_openai(message: Message, form: InputForm) -> dict[str, object]:
    """Templates test for a key's presence, so what is not set is left out."""
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": _tojson(call.arguments) if form.arguments_as_text else call.arguments,
            },
        }
        for call in message.tool_calls
    ]
    optional = {"name": message.name, "tool_calls": calls, "tool_call_id": message.tool_call_id}
    fields: dict[str, object] = {"role": message.role, "content": message.content}
    fields |= {key: value for key, value in optional.items() if value}
    if message.role == "assistant" and (message.reasoning or form.needs_reasoning):
        parts = [
            {"type": "thinking", "thinking": message.reasoning},
            {"type": "text", "text": message.content},
        ]
        in_content = form.reasoning_field == CONTENT_PART
        fields[form.reasoning_field] = parts if in_content else message.reasoning
    return fields
