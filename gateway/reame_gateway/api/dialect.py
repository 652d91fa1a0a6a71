"""What an API dialect provides. A dialect only translates: the pipeline does the work."""

from typing import Protocol

from aiohttp import web

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Started


class Dialect(Protocol):
    def routes(self) -> list[web.RouteDef]: ...

    def error_body(self, problem: Problem) -> Json:
        """Words every error on its routes, the guard's refusals included."""


class StreamFormat(Protocol):
    """Words one streamed answer. Each method returns the bytes to send."""

    content_type: str

    def opening(self, start: Started) -> bytes: ...

    def text(self, text: Text) -> bytes: ...

    def keepalive(self) -> bytes:
        """Something that its clients ignore."""

    def closing(self, end: Finished) -> bytes: ...

    def failure(self, problem: Problem) -> bytes:
        """Takes the place of `closing`, so that a broken answer never looks complete."""
