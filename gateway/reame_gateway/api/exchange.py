"""What every route that uses a model reads from the HTTP request, and writes on the reply."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, Protocol

import msgspec
from aiohttp import web
from multidict import MultiMapping

from reame.errors import Problem, bad_request, timed_out
from reame.protocol.events import Finished
from reame.protocol.jobs import Prefill, TextJob
from reame_gateway.api.dialect import StreamFormat
from reame_gateway.api.json_io import json_response
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.api.streaming import relay
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Answer, CacheControl, Request, Started, Updates, collect
from reame_gateway.upstream.endpoint import RELAY_HEADER


class Incoming(Protocol):
    """What a dialect reads of a request. A line of a batch is one too."""

    @property
    def headers(self) -> MultiMapping[str]: ...

    async def read(self) -> bytes: ...


class Exchange(NamedTuple):
    """A request that a dialect has translated, and the way to word its answer."""

    updates: Updates
    whole: Callable[[Answer], Json]
    # None unless the client asked for a stream.
    stream: StreamFormat | None = None
    # The id that the client is given for the answer, if the dialect has one.
    id: str | None = None


Translate = Callable[[Incoming], Awaitable[Exchange]]


def answering(path: str, translate: Translate) -> web.RouteDef:
    async def handle(http: web.Request) -> web.StreamResponse:
        return await reply(http, await translate(http))

    return web.post(path, handle)


@contextlib.asynccontextmanager
async def in_time(timeout_s: float) -> AsyncIterator[None]:
    """The deadline for work that does not pass through the pipeline."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise timed_out(timeout_s) from None


def cache_control(http: Incoming) -> CacheControl:
    header = ",".join(http.headers.getall("Cache-Control", ()))
    directives = {directive.strip().lower() for directive in header.split(",")}
    return CacheControl(not directives & {"no-cache", "no-store"}, "no-store" in directives)


def new_request(http: Incoming, job: TextJob, model: str | None) -> Request:
    """The pipeline's request for a job, with what the HTTP headers ask for."""
    control = cache_control(http)
    if not isinstance(job, Prefill):
        job = msgspec.structs.replace(job, no_store=control.no_store)
    elif control.no_store:
        raise bad_request("Warming stores the prompt, which `Cache-Control: no-store` forbids.")
    relayed = RELAY_HEADER in http.headers
    return Request(job, model or "", reusable=control.reusable, relayed=relayed)


async def reply(http: web.Request, exchange: Exchange) -> web.StreamResponse:
    if exchange.id:
        http[LOG_FIELDS]["id"] = exchange.id
    if exchange.stream:
        return await _reply_stream(http, exchange.updates, exchange.stream)
    return await reply_whole(http, exchange.updates, exchange.whole)


async def reply_whole(
    http: web.Request, updates: Updates, write: Callable[[Answer], Json]
) -> web.Response:
    answer = await collect(updates)
    response = json_response(write(answer))
    report_start(http, response, answer.start)
    _log_end(http, answer.end)
    return response


async def _reply_stream(
    http: web.Request, updates: Updates, stream: StreamFormat
) -> web.StreamResponse:
    async with contextlib.aclosing(updates):
        # Whatever is wrong with the request is raised here, while it can still be a status code.
        start = await anext(updates)
        assert isinstance(start, Started)
        headers = {
            "Content-Type": stream.content_type,
            "Cache-Control": "no-cache",
            "X-Accel-Buffering": "no",  # Or nginx would hold the events back.
        }
        response = web.StreamResponse(headers=headers)
        report_start(http, response, start)
        await response.prepare(http)
        await response.write(stream.opening(start))
        _log_end(http, await relay(updates, response, stream))
    return response


def report_start(http: web.Request, response: web.StreamResponse, start: Started) -> None:
    """Tells the client and the log where the answer came from."""
    response.headers["X-Reame-Cache"] = start.cache
    if start.worker_id:
        response.headers["X-Reame-Worker"] = start.worker_id
    if start.loosened:
        response.headers["X-Reame-Loosened"] = ", ".join(start.loosened)
    http[LOG_FIELDS].update(model=start.model, cache=start.cache, worker=start.worker_id)


def _log_end(http: web.Request, end: Finished | Problem) -> None:
    fields = {"error": end.code} if isinstance(end, Problem) else msgspec.to_builtins(end)
    fields.pop("sources", None)  # The log never holds users' text.
    http[LOG_FIELDS].update(fields)
