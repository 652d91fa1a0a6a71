"""A message in OpenAI's spelling, as sessions show it and as escalation sends it on."""

from typing import Any

import msgspec

from reame.protocol.prompts import Message

Json = dict[str, Any]


def write_message(message: Message) -> Json:
    def text(arguments: object) -> str:
        return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()

    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": text(call.arguments)},
        }
        for call in message.tool_calls
    ]
    fields = {"role": message.role, "content": message.content, "name": message.name}
    return present({**fields, "tool_calls": calls or None, "tool_call_id": message.tool_call_id})


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def decode_arguments(text: str) -> Any:
    """Templates want a call's arguments as an object, where OpenAI sends them as text."""
    try:
        return msgspec.json.decode(text or "{}")
    except (msgspec.DecodeError, RecursionError):
        return text
