"""What an API dialect provides. A dialect only translates: the pipeline does the work."""

from typing import Protocol

import msgspec
from aiohttp import web

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame_gateway.message_json import Json, present
from reame_gateway.pipeline.request import Started


class Dialect(Protocol):
    # How its paths begin. The dialect with the longest match words a request's errors.
    prefix: str

    def routes(self) -> list[web.RouteDef]: ...

    def error_body(self, problem: Problem) -> Json:
        """Words every error under its prefix, the guard's and an unknown path's too."""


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


def provenance(end: Finished) -> Json:
    """The fields that Reame adds to a reply, about how its answer came to be."""
    fields = {"conclave": end.vote, "escalated": end.escalated, "task": end.verdict}
    return present(msgspec.to_builtins(fields | {"sources": end.sources}))
