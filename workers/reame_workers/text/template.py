"""Renders a model's own chat template, in a sandbox, as Hugging Face's transformers would."""

import functools
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from reame.errors import RequestError, UserError, bad_request
from reame.protocol.prompts import Message, Tool, ToolCall
from reame_workers.markup import THOUGHT_CLOSE, THOUGHT_OPEN, Thought, format_call
from reame_workers.text.tools import describe, with_tools_as_text


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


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
            extensions=["jinja2.ext.loopcontrols", _GenerationTag],
        )
        environment.filters["tojson"] = _tojson
        environment.globals.update(
            bos_token=bos_text,
            eos_token=eos_text,
            raise_exception=_raise_exception,
            strftime_now=lambda pattern: datetime.now().strftime(pattern),
        )
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise UserError(
                f"this model's chat template is not valid Jinja ({error}): use another GGUF of it"
            ) from None
        self._reasons = THOUGHT_CLOSE in source or THOUGHT_OPEN in source

    def render(
        self,
        messages: Sequence[Message],
        *,
        generation_prompt: bool,
        tools: Sequence[dict[str, Any]] = (),
        thinking: bool | None = None,
    ) -> str:
        uses_tools = tools or any(each.tool_calls or each.role == "tool" for each in messages)
        if uses_tools and not self._has_native_call_syntax:
            messages, tools = (
                with_tools_as_text(messages, tools, system_role=self._has_system_role),
                (),
            )
        options = {} if thinking is None else {"enable_thinking": thinking}
        text = self._render(messages, generation_prompt, tools, **options)
        # The template ignored `enable_thinking`.
        if thinking is False and self.thought_after(text) == "begun":
            text += f"\n{THOUGHT_CLOSE}\n\n"
        return text

    def thought_after(self, prompt: str) -> Thought:
        ending = prompt.rstrip()
        if not self._reasons or ending.endswith(THOUGHT_CLOSE):
            return "never"
        return "begun" if ending.endswith(THOUGHT_OPEN) else "optional"

    @functools.cached_property
    def _has_native_call_syntax(self) -> bool:
        tool = describe(Tool("probe", '{"type": "object", "properties": {}}', "Described."))
        call = Message("assistant", "", tool_calls=(ToolCall("123456789", "probe", {"a": 1}),))
        text = self._probe([Message("user", "?"), call], [tool])
        return "Described." in text and format_call("probe", '{"a": 1}') in text

    @functools.cached_property
    def _has_system_role(self) -> bool:
        return "Obeyed." in self._probe([Message("system", "Obeyed."), Message("user", "?")], [])

    def _probe(self, messages: Sequence[Message], tools: Sequence[dict[str, Any]]) -> str:
        try:
            return self._render(messages, False, tools)
        except RequestError:
            return ""

    def _render(
        self,
        messages: Sequence[Message],
        generation_prompt: bool,
        tools: Sequence[dict[str, Any]],
        **options: object,
    ) -> str:
        try:
            return self._template.render(
                messages=[_as_openai(message) for message in messages],
                add_generation_prompt=generation_prompt,
                tools=list(tools) or None,
                **options,
            )
        # A template can raise anything, and a retry would fail again, so report a bad request.
        except Exception as error:
            raise bad_request(
                f"The model's chat template refused these messages: {error}", "messages"
            ) from None


def _as_openai(message: Message) -> dict[str, object]:
    """Templates test for a key's presence, so what is not set is left out."""
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.tool_calls
    ]
    optional = {"name": message.name, "tool_calls": calls, "tool_call_id": message.tool_call_id}
    present = {key: value for key, value in optional.items() if value}
    return {"role": message.role, "content": message.content, **present}
