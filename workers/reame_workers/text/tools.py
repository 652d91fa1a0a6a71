"""Describes tools in the messages themselves, for models whose template has no tool support."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from reame.protocol.prompts import Message, Tool
from reame_workers.markup import format_call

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
    messages: Sequence[Message], tools: Sequence[dict[str, Any]], *, system_role: bool
) -> list[Message]:
    """Rewrites the conversation without the tool role, and with tool calls as ordinary text."""
    plain: list[Message] = []
    for are_results, group in itertools.groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            results = "\n".join(f"The function returned: {each.content}" for each in group)
            plain.append(Message("user", _RESULTS.format(results=results)))
        else:
            plain += map(_with_calls_as_text, group)
    if not tools:
        return plain
    instructions = _INSTRUCTIONS.format(
        tools="\n".join(_as_json(tool["function"]) for tool in tools),
        example=format_call("function_name", '{"argument_name": "value"}'),
    )
    first = plain[0]
    if first.role == "system":
        return [Message("system", f"{first.content}\n\n{instructions}"), *plain[1:]]
    if system_role:
        return [Message("system", instructions), *plain]
    return [Message(first.role, f"{instructions}\n\n{first.content}"), *plain[1:]]


def _with_calls_as_text(message: Message) -> Message:
    calls = [format_call(call.name, _as_json(call.arguments)) for call in message.tool_calls]
    content = "\n".join(filter(None, [message.content, *calls]))
    return msgspec.structs.replace(message, content=content, tool_calls=())


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
