"""Sends an answer as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

import orjson
from aiohttp import web

from reame.errors import Problem, RequestError
from reame.lifecycle import background
from reame.messages import Finished, Text
from reame_gateway.api.replies import Dialect, error_body
from reame_gateway.message_json import Json
from reame_gateway.updates import Update

# Proxies and Node drop a silent stream. Comments would do, but they break some Go clients.
_QUIET_S = 2.5

SSE_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # Or nginx would hold the events back.
}


class EventStream:
    def __init__(self, response: web.StreamResponse, dialect: Dialect, *, with_usage: bool) -> None:
        self._response = response
        self._dialect = dialect
        self._with_usage = with_usage
        self._quiet = False

    async def relay(self, updates: AsyncIterator[Update]) -> Finished | Problem:
        """A failure ends the stream with an error event and no [DONE]: never as if complete."""
        for chunk in self._dialect.opening():
            await self._send(chunk)
        try:
            async with background(self._keep_alive()):
                while not isinstance(update := await anext(updates), Finished):
                    if isinstance(update, Text):
                        await self._send(self._dialect.chunk(update))
        except RequestError as error:
            await self._response.write(_event(error_body(error.problem)))
            return error.problem
        for chunk in self._dialect.closing(update):
            await self._send(chunk)
        if self._with_usage:
            await self._send(self._dialect.usage_chunk(update))
        await self._response.write(b"data: [DONE]\n\n")
        return update

    async def _send(self, chunk: Json) -> None:
        if self._with_usage:
            chunk.setdefault("usage", None)
        self._quiet = False
        await self._response.write(_event(chunk))

    async def _keep_alive(self) -> None:
        while True:
            self._quiet = True
            await asyncio.sleep(_QUIET_S)
            if self._quiet:
                await self._send(self._dialect.chunk())


def _event(data: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(data)
