"""Server-sent events."""

import msgspec

from reame_gateway.message_json import Json

CONTENT_TYPE = "text/event-stream; charset=utf-8"


def event(data: Json) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode(data)


def named_event(data: Json) -> bytes:
    """Its name is the data's `type`."""
    return f"event: {data['type']}\n".encode() + event(data)
