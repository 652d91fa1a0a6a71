"""What the routes that use a model all read from a request, and write on its reply."""

from typing import NamedTuple

import msgspec
from aiohttp import web

from reame.errors import Problem
from reame.messages import Finished
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.updates import Started


class CacheControl(NamedTuple):
    reusable: bool
    no_store: bool

    @classmethod
    def of(cls, request: web.Request) -> "CacheControl":
        header = ",".join(request.headers.getall("Cache-Control", ()))
        directives = {directive.strip().lower() for directive in header.split(",")}
        return cls(not directives & {"no-cache", "no-store"}, "no-store" in directives)


def label(request: web.Request, response: web.StreamResponse, start: Started) -> None:
    response.headers.update({"X-Reame-Cache": start.cache, "X-Reame-Worker": start.worker_id})
    request[LOG_FIELDS].update(cache=start.cache, worker=start.worker_id)


def log_end(request: web.Request, end: Finished | Problem) -> None:
    fields = {"error": end.code} if isinstance(end, Problem) else msgspec.to_builtins(end)
    request[LOG_FIELDS].update(fields)
