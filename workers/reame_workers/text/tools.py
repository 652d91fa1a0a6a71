"""Describes tools in the messages themselves, for models whose template has no tool support."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from reame.protocol.prompts import Message, Tool, ToolCall
from reame_workers.markup import HERMES, CallSyntax, format_calls

_INSTRUCTIONS = """\
You can call these functions:
{tools}

To call one, write:
{example}
Call a function only when the question needs it. Otherwise, answer the user directly."""
# This has no tags, because a small model that sees tags here starts to write them itself.
_RESULTS = "{results}\n\nUse this to answer my question."


def describe(tool: Tool) -> dict[str, Any]:
    """In OpenAI's shape, which templates expect."""
    description = {"description": tool.description} if tool.description else {}
    function = {"name": tool.name, **description, "parameters": json.loads(tool.parameters)}
    return {"type": "function", "function": function}


def with_tools_as_text(
    messages: Sequence[Message], tools: Sequence[dict[str, Any]]
) -> list[Message]:
    """Rewrites the conversation without the tool role, and with tool calls as ordinary text."""
    plain: list[Message] = []
    for are_results, group in itertools.groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            plain.append(results_as_text(list(group)))
        else:
            plain += (with_calls_as_text(message, HERMES) for message in group)
    if not tools:
        return plain
    instructions = _INSTRUCTIONS.format(
        tools="\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools),
        example=format_calls([ToolCall("", "function_name", {"argument_name": "value"})]),
    )
    if plain and plain[0].role == "system":
        return [Message("system", f"{plain[0].content}\n\n{instructions}"), *plain[1:]]
    return [Message("system", instructions), *plain]


def results_as_text(results: Sequence[Message]) -> Message:
    lines = "\n".join(f"The function returned: {each.content}" for each in results)
    return Message("user", _RESULTS.format(results=lines))


def with_calls_as_text(message: Message, syntax: CallSyntax) -> Message:
    content = "\n".join(filter(None, [message.content, format_calls(message.tool_calls, syntax)]))
    return msgspec.structs.replace(message, content=content, tool_calls=())
