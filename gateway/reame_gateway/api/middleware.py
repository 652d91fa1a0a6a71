"""What happens around every request: the guard, the wording of errors, the log and the metrics."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import quote

import structlog
from aiohttp import web

from reame.errors import Problem, RequestError
from reame.system.lifecycle import Occupancy
from reame_gateway.api.dialect import Dialect
from reame_gateway.api.guard import KEY_NAME, KEY_REFUSAL, Guard
from reame_gateway.api.json_io import INTERNAL_ERROR, ErrorShape, error_body, error_response
from reame_gateway.metrics import Metrics

log = structlog.get_logger()

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# What a handler adds to its request's log line.
LOG_FIELDS = web.RequestKey("log_fields", dict[str, object])
# nginx's code for a client that left.
_CLIENT_LEFT = 499
_REQUEST_ID_HEADER = "X-Request-Id"
# The most that the log keeps of a caller's text.
_LOGGED_CHARACTERS = 200


class Middleware:
    def __init__(
        self, guard: Guard, dialects: Sequence[Dialect], metrics: Metrics, occupancy: Occupancy
    ) -> None:
        self._dialects = sorted(dialects, key=lambda dialect: -len(dialect.prefix))
        self._guard = guard
        self._metrics = metrics
        self._occupancy = occupancy

    @web.middleware
    async def handle(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        started, status = time.perf_counter(), _CLIENT_LEFT
        offered_id = self._loggable(request.headers.get(_REQUEST_ID_HEADER, ""))
        request[LOG_FIELDS] = {}
        request[LOG_FIELDS]["request_id"] = offered_id or f"req_{secrets.token_hex(12)}"
        try:
            with self._occupancy.held():
                response = await self._respond(request, handler)
            status = response.status
            return response
        finally:
            # Recorded on the next turn of the loop, so that the reply goes out first.
            seconds = time.perf_counter() - started
            asyncio.get_running_loop().call_soon(self._record, request, status, seconds)

    async def add_request_id(self, request: web.Request, response: web.StreamResponse) -> None:
        # aiohttp answers a bad `Expect` header before any middleware runs.
        if fields := request.get(LOG_FIELDS):
            response.headers[_REQUEST_ID_HEADER] = str(fields["request_id"])

    async def _respond(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            preflight = await self._guard.check(request)
            return await handler(request) if preflight is None else preflight
        except RequestError as error:
            problem = error.problem
        except web.HTTPException as error:
            problem = _http_problem(request, error)
        except web.RequestPayloadError:
            problem = Problem(400, "invalid_body", "The body does not match its Content-Encoding.")
        except ConnectionError:
            problem = Problem(_CLIENT_LEFT, "client_left", "The client left.")
        except Exception:
            log.exception("request failed", request_id=request[LOG_FIELDS]["request_id"])
            problem = INTERNAL_ERROR
        request[LOG_FIELDS]["error"] = problem.code
        return error_response(problem, self._error_shape(request.path))

    def _error_shape(self, path: str) -> ErrorShape:
        shapes = (each.error_body for each in self._dialects if path.startswith(each.prefix))
        return next(shapes, error_body)

    def _record(self, request: web.Request, status: int, seconds: float) -> None:
        route, fields = _route_of(request), request[LOG_FIELDS]
        # A stream that breaks has already been given status 200.
        failed = status != 200 or "error" in fields
        self._metrics.observe_request(route, status, seconds, failed=failed)
        if key_name := request.get(KEY_NAME):
            self._metrics.observe_key(key_name)
            fields["key"] = key_name
        fields.update(request.get(KEY_REFUSAL, {}))
        if status in (404, 405):
            fields.update(method=request.method, path=self._loggable(request.path))
        # Health checks and scrapes would fill the log, also while they find no worker.
        is_routine = request.method in ("GET", "HEAD") and (status < 400 or status == 503)
        write = log.debug if is_routine else log.info
        write("request", route=route, status=status, seconds=round(seconds, 4), **fields)

    def _loggable(self, text: str) -> str:
        """A caller's text without any key, and with nothing that a log or a header could obey."""
        text = self._guard.keys.redact(text)[:_LOGGED_CHARACTERS]
        return quote(text, safe="/:=+@,;*|{}", errors="surrogateescape")[:_LOGGED_CHARACTERS]


def _route_of(request: web.Request) -> str:
    """The route's pattern. The path itself is the caller's text, and stays out of metrics."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else "unknown"


def _http_problem(request: web.Request, error: web.HTTPException) -> Problem:
    if error.status == 413:
        limit = f"{request.client_max_size >> 20} MB (server.max_request_size_mb)"
        return Problem(413, "request_too_large", f"The body is over {limit}.")
    code = error.reason.lower().replace(" ", "_")
    return Problem(error.status, code, f"{error.reason}: {request.method} {request.path[:200]}")
