"""Writes any conversation as a model's template takes it, and says how the reply will be marked."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from reame.errors import RequestError, bad_request
from reame.protocol.prompts import Message, Tool, Toolbox, ToolCall
from reame_workers.backends.protocol import Tokenizer
from reame_workers.markup import HERMES, CallSyntax, KeyedArguments, Markup, Tags, Thought
from reame_workers.parameters import Parameters
from reame_workers.text.rewrites import Messages, fit, with_results_paired
from reame_workers.text.syntax import probe
from reame_workers.text.syntax.model import find_syntax
from reame_workers.text.template import ChatTemplate
from reame_workers.text.tools import with_calls_as_text, with_tools_as_text

_CACHED_OUTLINES = 64


class Chat(NamedTuple):
    """With control text hidden, in the messages and in the tools' descriptions."""

    messages: Messages
    tools: Sequence[dict[str, Any]] = ()
    toolbox: Toolbox | None = None
    thinking: bool | None = None
    # Whether the answer has a schema, or another constraint.
    constrained: bool = False


class ChatFormat:
    def __init__(self, source: str, tokenizer: Tokenizer) -> None:
        self._template = ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text)
        self.syntax = find_syntax(self._template, tokenizer)
        self._render = functools.partial(self._template.render, form=self.syntax.form)
        self._keeps_outline = functools.lru_cache(_CACHED_OUTLINES)(self._check_outline)

    def prompt(self, chat: Chat) -> tuple[str, Markup]:
        text, calls = self._write(chat, generation_prompt=True)
        syntax = self.syntax.reply._replace(calls=calls)
        free = not chat.constrained and not (chat.toolbox and chat.toolbox.required)
        thought = self._thought_after(text) if free or self.syntax.expects_thought else "never"
        # Many templates have no switch for thinking.
        if chat.thinking is False and syntax.thought and thought == "begun":
            text, thought = text + syntax.thought.close, "never"
        elif chat.thinking is False and thought == "optional":
            thought = "empty"
        return text, Markup(syntax, thought, chat.toolbox, free)

    def continuation(self, chat: Chat) -> tuple[str, Markup]:
        """A prompt that ends inside the answer's text, whose start is the last message."""
        *earlier, begun = chat.messages
        text, markup = self.prompt(chat._replace(messages=earlier, thinking=False))
        opening, closing = markup.syntax.text
        # Only a call that begins with a tag can follow text.
        calls = tuple(each for each in markup.calls if each.trigger)
        syntax = markup.syntax._replace(text=Tags(close=closing), calls=calls)
        toolbox = markup.toolbox if calls else None
        return text + opening + begun.content, Markup(syntax, "never", toolbox)

    def history(self, chat: Chat) -> str:
        """The prompt without the opening of the assistant's turn."""
        return self._write(chat, generation_prompt=False)[0]

    def _thought_after(self, prompt: str) -> Thought:
        ending, thought = prompt.rstrip(), self.syntax.reply.thought
        # Where every section has tags, a thought ends with the header that begins any turn.
        has_sections = bool(self.syntax.reply.text.open)
        if thought is None or (ending.endswith(thought.close.strip()) and not has_sections):
            return "never"
        return "begun" if ending.endswith(thought.open.strip()) else "optional"

    def _write(self, chat: Chat, *, generation_prompt: bool) -> tuple[str, tuple[CallSyntax, ...]]:
        render = functools.partial(
            self._render, generation_prompt=generation_prompt, thinking=chat.thinking
        )
        for messages, tools, calls in self._ways_to_show_tools(chat):
            is_accepted = functools.partial(self._keeps_text, bool(tools), chat.thinking)
            fitted = fit(messages, is_accepted)
            try:
                # If nothing fits, the template's own complaint is the best explanation.
                text = render(messages if fitted is None else fitted, tools=tools)
            except RequestError as error:
                refusal = error
                continue
            if fitted is not None:
                return text, calls
            message = "The model's chat template would leave out some of these messages."
            refusal = bad_request(message, "messages")
        raise refusal

    def _ways_to_show_tools(
        self, chat: Chat
    ) -> Iterator[tuple[Messages, Sequence[dict[str, Any]], tuple[CallSyntax, ...]]]:
        """The model's own way if it has one for these tools, and then the way that always works."""
        messages, calls = with_results_paired(chat.messages), self.syntax.reply.calls
        tools = chat.toolbox.tools if chat.toolbox else ()
        if calls and all(_can_be_called(tool, calls[0].keyed) for tool in tools):
            if self.syntax.renders_calls:
                yield messages, chat.tools, calls
            else:
                yield [_without_calls(each, calls[0]) for each in messages], chat.tools, calls
        yield with_tools_as_text(messages, chat.tools), (), (HERMES,)

    def _keeps_text(self, has_tools: bool, thinking: bool | None, messages: Messages) -> bool:
        outline = tuple(_outline(number, message) for number, message in enumerate(messages))
        return self._keeps_outline(has_tools, thinking, outline)

    def _check_outline(
        self, has_tools: bool, thinking: bool | None, outline: tuple[Message, ...]
    ) -> bool:
        """Some templates drop a message without a word, so this looks for every mark."""
        marks = {probe.DESCRIPTION} if has_tools else set()
        messages = []
        for message in outline:
            marks.update([message.content.strip()], (call.arguments for call in message.tool_calls))
            calls = (replace(c, arguments={probe.KEY: c.arguments}) for c in message.tool_calls)
            messages.append(replace(message, tool_calls=tuple(calls)))
        tools = probe.TOOLS if has_tools else ()
        try:
            text = self._render(messages, generation_prompt=True, tools=tools, thinking=thinking)
        except RequestError:
            return False
        return all(mark in text for mark in marks)


def _can_be_called(tool: Tool, keyed: KeyedArguments | None) -> bool:
    """Writing key by key needs known keys, none of which reads as another and its value's start."""
    if not keyed:
        return True
    if (properties := Parameters(tool).properties) is None:
        return False
    openings = {tags.open for tags in (keyed.value, keyed.raw_string) if tags}
    names = [each.name for each in properties]
    starts = tuple(name + opening for name in names for opening in openings)
    return not any(name.startswith(starts) for name in names)


def _without_calls(message: Message, syntax: CallSyntax) -> Message:
    return replace(with_calls_as_text(message, syntax), tool_call_id=None)


def _outline(number: int, message: Message) -> Message:
    """The message with a mark in place of each text. Most requests have the same few outlines."""
    calls = (
        ToolCall(call.id, probe.TOOL, f"73{number:05}{position:05}37")
        for position, call in enumerate(message.tool_calls)
    )
    return Message(
        message.role,
        f"91{number:05}19" if message.content.strip() else message.content[:1],
        message.name and probe.TOOL,
        tuple(calls),
        message.tool_call_id,
        message.reasoning and probe.THOUGHT,
    )
