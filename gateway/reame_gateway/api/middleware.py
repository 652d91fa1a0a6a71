"""What happens around every request: the guard, the wording of errors, the log and the metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

import structlog
from aiohttp import web

from reame.errors import Problem, RequestError
from reame.system.lifecycle import Occupancy
from reame_gateway.api.dialect import Dialect
from reame_gateway.api.guard import Guard
from reame_gateway.api.json_io import INTERNAL_ERROR, ErrorShape, error_body, error_response
from reame_gateway.metrics import Metrics

log = structlog.get_logger()

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# What a handler adds to its request's log line.
LOG_FIELDS = web.RequestKey("log_fields", dict[str, object])
# nginx's code for a client that left.
_CLIENT_LEFT = 499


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
        request[LOG_FIELDS] = {}
        try:
            with self._occupancy.held():
                response = await self._respond(request, handler)
            status = response.status
            return response
        finally:
            # Recorded on the next turn of the loop, so that the reply goes out first.
            seconds = time.perf_counter() - started
            asyncio.get_running_loop().call_soon(self._record, request, status, seconds)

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
            log.exception("request failed")
            problem = INTERNAL_ERROR
        request[LOG_FIELDS]["error"] = problem.code
        return error_response(problem, self._error_shape(request.path))

    def _error_shape(self, path: str) -> ErrorShape:
        shapes = (each.error_body for each in self._dialects if path.startswith(each.prefix))
        return next(shapes, error_body)

    def _record(self, request: web.Request, status: int, seconds: float) -> None:
        route = _route_of(request)
        # A stream that breaks has already been given status 200.
        failed = status != 200 or "error" in request[LOG_FIELDS]
        self._metrics.observe_request(route, status, seconds, failed=failed)
        # Health checks and scrapes would fill the log.
        write = log.debug if request.method == "GET" else log.info
        write(
            "request", route=route, status=status, seconds=round(seconds, 4), **request[LOG_FIELDS]
        )


def _route_of(request: web.Request) -> str:
    """The route's pattern. The path itself is the caller's text, and stays out of logs."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else "unknown"


def _http_problem(request: web.Request, error: web.HTTPException) -> Problem:
    if error.status == 413:
        limit = f"{request.client_max_size >> 20} MB (server.max_request_size_mb)"
        return Problem(413, "request_too_large", f"The body is over {limit}.")
    code = error.reason.lower().replace(" ", "_")
    return Problem(error.status, code, f"{error.reason}: {request.method} {request.path[:200]}")
