"""The syntax of thinking and of tool calls in a model's text.

A model's syntax is data, which `text/syntax/` finds. The grammar holds the model to it, and
`text/reply.py` reads it, so neither knows any model by name.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from reame.protocol.prompts import Toolbox, ToolCall

# Stands for the tool's name in a CallSyntax.
NAME = "{name}"
SPACE = " \t\r\n"
# Such as <think>, <|channel|> or [TOOL_CALLS].
TAG = re.compile(r"<[^<>\s]+>|\[/?[A-Z][A-Z_ ]*\]")


class Tags(NamedTuple):
    """What stands around a text, with the white space that the model was trained to write."""

    open: str = ""
    close: str = ""


class KeyedArguments(NamedTuple):
    """Arguments that are written key by key, as in `<parameter=city>Rome</parameter>`."""

    # Before the first key, and before each later one.
    first_key: str
    next_key: str
    # After a key, around its value as JSON.
    value: Tags
    # After the last value, and in place of everything if there are no arguments.
    end: str
    empty: str
    # After a key, around a string that has neither quotes nor escapes.
    raw_string: Tags | None = None
    # Set if strings at any depth stand between these marks, and keys have no quotes.
    quote: str = ""
    # Whether the model has only seen keys in alphabetical order.
    sorts_keys: bool = False


class CallSyntax(NamedTuple):
    """Calls are `first` and arguments, then `next` and arguments for each other, then `last`."""

    first: str
    # None if the model makes one call at a time.
    next: str | None
    last: str
    # None if the arguments are one JSON object.
    keyed: KeyedArguments | None = None
    # Whether calls stand in place of the text's opening tag, and not after it.
    own_section: bool = False

    @property
    def trigger(self) -> str:
        """The tag that begins calls anywhere in a text. Without one, they can only come first."""
        tag = TAG.match(self.first.partition(NAME)[0])
        return tag[0] if tag and not self.own_section else ""


class ReplySyntax(NamedTuple):
    thought: Tags | None = None
    # If text has an opening tag, then every part of a reply has one, and a grammar enforces them.
    text: Tags = Tags()
    # The ways in which the model calls tools, with the one for the history first.
    calls: tuple[CallSyntax, ...] = ()
    # Tags that are never part of a free text, wherever the model writes them.
    reserved: tuple[str, ...] = ()


# `begun` when the prompt has opened the thought, and `empty` when it must be closed once opened.
Thought = Literal["never", "optional", "begun", "empty"]


class Markup(NamedTuple):
    """What one answer may hold besides its text."""

    syntax: ReplySyntax = ReplySyntax()
    thought: Thought = "never"
    toolbox: Toolbox | None = None
    # False when a constraint or a required call decides what follows the thought.
    free: bool = True

    @property
    def needs_grammar(self) -> bool:
        return bool(
            not self.free or self.toolbox or self.syntax.text.open or self.thought == "empty"
        )

    @property
    def calls(self) -> tuple[CallSyntax, ...]:
        return self.syntax.calls if self.toolbox else ()


# The syntax of Hermes and Qwen, which any model is taught if its template has none.
HERMES = CallSyntax(
    '<tool_call>\n{"name": "{name}", "arguments": ',
    '}\n</tool_call>\n<tool_call>\n{"name": "{name}", "arguments": ',
    "}\n</tool_call>",
)


def split_after_tag(text: str) -> tuple[str, str]:
    """Cuts after the first tag, or else after the last character that is not white space."""
    tag = TAG.search(text)
    end = tag.end() if tag else len(text.rstrip(SPACE))
    return text[:end], text[end:]


def format_calls(calls: Sequence[ToolCall], syntax: CallSyntax = HERMES) -> str:
    parts = []
    for number, call in enumerate(calls):
        head = (syntax.next or syntax.last + syntax.first) if number else syntax.first
        parts += [head.replace(NAME, call.name), _format_arguments(call.arguments, syntax.keyed)]
    return "".join(parts) + syntax.last if calls else ""


def _format_arguments(arguments: Any, keyed: KeyedArguments | None) -> str:
    if keyed is None or not isinstance(arguments, dict):
        return json.dumps(arguments, ensure_ascii=False)
    if not arguments:
        return keyed.empty
    entries = (key + _format_value(value, keyed) for key, value in arguments.items())
    return keyed.first_key + keyed.next_key.join(entries) + keyed.end


def _format_value(value: Any, keyed: KeyedArguments) -> str:
    if isinstance(value, str) and keyed.raw_string:
        return value.join(keyed.raw_string)
    if isinstance(value, str) and keyed.quote:
        return f"{keyed.quote}{value}{keyed.quote}".join(keyed.value)
    return json.dumps(value, ensure_ascii=False).join(keyed.value)
