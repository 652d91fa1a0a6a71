"""A conversation's items: their ids, the one spelling that is stored, and their messages."""

import itertools
from collections.abc import Iterable, Iterator

import msgspec

from reame.errors import bad_request
from reame.protocol.prompts import Message, ToolCall
from reame_gateway.api.fields import UNSUPPORTED, text_of
from reame_gateway.api.responses.bodies import Item
from reame_gateway.api.tools import tool_call
from reame_gateway.message_json import Json, decode_arguments

_ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fco",
}


def identified(item: Json, response_id: str, place: str) -> Json:
    """An item's id holds its response's, so that a reference to it needs no index."""
    return item | {"id": f"{_ID_PREFIXES[item['type']]}{response_id.removeprefix('resp')}_{place}"}


def response_id_of(item_id: str) -> str:
    return "resp_" + item_id.partition("_")[2].partition("_")[0]


def is_reference(item: Item) -> bool:
    return item.type == "item_reference" or (item.type is None and item.role is None)


def output_text(text: str, logprobs: Iterable[Json] = ()) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": list(logprobs)}


def standard_item(item: Item, param: str) -> Json:
    """As the API lists it, but for its id."""
    head = {"type": item.type or "message", "status": "completed"}
    match item:
        case Item("message" | None, role=str(role), content=str() | list()):
            text = text_of(item.content, f"{param}.content")
            given = {"type": "input_text", "text": text}
            part = output_text(text) if role == "assistant" else given
            return {**head, "role": role, "content": [part]}
        case Item("reasoning"):
            text = text_of(item.content or item.summary, param)
            return {**head, "summary": [], "content": [{"type": "reasoning_text", "text": text}]}
        case Item("function_call", call_id=str(call_id), name=str(name)):
            return {**head, "call_id": call_id, "name": name, "arguments": item.arguments or ""}
        case Item("function_call_output", call_id=str(call_id)):
            return {**head, "call_id": call_id, "output": text_of(item.output, f"{param}.output")}
        case Item("message" | None):
            raise bad_request(f"`{param}` needs a `role` and a `content`.", param)
        case Item("function_call" | "function_call_output"):
            raise bad_request(f"`{param}` needs a `call_id`, and a call also a `name`.", param)
        case _:
            message = f"Reame does not support `{param}`, of type {str(item.type)[:40]!r}."
            raise bad_request(message, param, UNSUPPORTED)


def messages_of(stored: list[Json]) -> Iterator[Message]:
    """The model's reasoning, text and calls are items apart, but one message to a template."""
    for is_models, group in itertools.groupby(msgspec.convert(stored, list[Item]), _is_models):
        if is_models:
            yield _assistant_message(list(group))
        else:
            yield from map(_other_message, group)


def _is_models(item: Item) -> bool:
    return item.role == "assistant" or item.type in ("reasoning", "function_call")


def _assistant_message(items: list[Item]) -> Message:
    def joined(kind: str) -> str:
        contents = (each.content or each.summary for each in items if each.type == kind)
        texts = (text_of(content, "input") for content in contents)
        return "\n".join(filter(None, texts))

    calls = (_call(each) for each in items if each.type == "function_call")
    return Message(
        "assistant", joined("message"), tool_calls=tuple(calls), reasoning=joined("reasoning")
    )


def _call(item: Item) -> ToolCall:
    arguments = decode_arguments(item.arguments or "")
    return tool_call(item.call_id or "", item.name or "", arguments, "input")


def _other_message(item: Item) -> Message:
    if item.type == "function_call_output":
        return Message("tool", text_of(item.output, "input"), tool_call_id=item.call_id)
    return Message("user" if item.role == "user" else "system", text_of(item.content, "input"))
