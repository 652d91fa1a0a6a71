"""An answer as OpenAI's server-sent events."""

from collections.abc import Callable

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame_gateway.api.event_stream import CONTENT_TYPE, event
from reame_gateway.api.json_io import error_body
from reame_gateway.api.openai.replies import CompletionReply
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Started


class EventStream:
    content_type = CONTENT_TYPE

    def __init__(self, reply_for: Callable[[str], CompletionReply], *, with_usage: bool) -> None:
        """`reply_for` takes the model's name, which is known once the answer has started."""
        self._reply_for = reply_for
        self._with_usage = with_usage

    def opening(self, start: Started) -> bytes:
        self._reply = self._reply_for(start.model)
        return self._events(*self._reply.opening())

    def text(self, text: Text) -> bytes:
        return self._events(self._reply.chunk(text))

    def keepalive(self) -> bytes:
        """An empty delta, since an SSE comment breaks some Go clients."""
        return self._events(self._reply.chunk())

    def closing(self, end: Finished) -> bytes:
        usage = [self._reply.usage_chunk(end)] if self._with_usage else []
        return self._events(*self._reply.closing(end), *usage) + b"data: [DONE]\n\n"

    def failure(self, problem: Problem) -> bytes:
        return event(error_body(problem))

    def _events(self, *chunks: Json) -> bytes:
        blank = {"usage": None} if self._with_usage else {}
        return b"".join(event(blank | chunk) for chunk in chunks)
