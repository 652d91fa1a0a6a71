"""The worker's HTTP server: it streams each job's events as JSON lines, and serves KV blocks."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator

import msgspec
import structlog
from aiohttp import web

from reame.config.settings import Config
from reame.errors import Problem, RequestError, unavailable
from reame.fleet.disk_use import DiskMeter
from reame.protocol.events import Accepted, Event, Failed, Text
from reame.protocol.wire import (
    GATEWAY_HEADER,
    KEEPALIVE_INTERVAL_S,
    asks_for_background,
    encode_event,
)
from reame.system.http import carries_bearer
from reame.system.lifecycle import Occupancy
from reame_workers.encoder_worker import EncoderWorker
from reame_workers.prefix.store import BLOCK_NAME
from reame_workers.text_worker import TextWorker

log = structlog.get_logger()


class WorkerServer:
    def __init__(self, worker: TextWorker | EncoderWorker, token: str, config: Config) -> None:
        self._worker = worker
        self._token = token
        self._capacity = config.server.max_concurrent_requests
        self._disk = DiskMeter(config)
        self.occupancy = Occupancy()
        # Background jobs are counted apart, so that they never fill a live request's queue.
        self._queues = {False: Occupancy(), True: Occupancy()}
        self.draining = False
        self.requests_by_gateway: Counter[str] = Counter()
        # The body needs no size limit here: the gateway has applied one, and a token is required.
        self.app = web.Application(middlewares=[self._require_token], client_max_size=0)
        self.app.add_routes(
            [
                web.post("/jobs", self._perform),
                web.get("/stats", self._stats),
                web.get(f"/blocks/{{name:{BLOCK_NAME.pattern}}}", self._block),
            ]
        )

    @web.middleware
    async def _require_token(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if carries_bearer(request, self._token):
            return await handler(request)
        problem = Problem(
            401, "worker_token", "This is a worker's port: send requests to a gateway."
        )
        return web.Response(status=problem.status, body=encode_event(Failed(problem)))

    async def _stats(self, _request: web.Request) -> web.Response:
        directories = await self._disk.read()
        stats = msgspec.structs.replace(self._worker.stats(), directories=directories)
        return web.json_response(body=msgspec.json.encode(stats))

    async def _block(self, request: web.Request) -> web.Response:
        block_io = self._worker.block_io if isinstance(self._worker, TextWorker) else None
        data = (
            await asyncio.to_thread(block_io.store.read, request.match_info["name"])
            if block_io
            else None
        )
        return web.Response(status=404 if data is None else 200, body=data)

    async def _perform(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        events: asyncio.Queue[Event] = asyncio.Queue()
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            serving = asyncio.create_task(self._serve(body, events))
            sender = Counter([request.headers.get(GATEWAY_HEADER, "")])
            self.requests_by_gateway += sender
            try:
                await _relay(events, response)
            finally:
                self.requests_by_gateway -= sender
                serving.cancel()
        return response

    async def _serve(self, body: bytes, events: asyncio.Queue[Event]) -> None:
        """Runs the job until it is cancelled. The caller cancels it after its last event."""
        loop = asyncio.get_running_loop()

        def listen(event: Event) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        try:
            with self._admitted(asks_for_background(body)):
                await self._worker.perform(body, listen)
                await loop.create_future()
        except RequestError as error:
            listen(Failed(error.problem))
        except Exception:
            log.exception("could not perform a job")
            listen(Failed(Problem(500, "internal_error", "The worker's log has the cause.")))

    @contextlib.contextmanager
    def _admitted(self, background: bool) -> Iterator[None]:
        queue = self._queues[background]
        if self.draining:
            raise unavailable("worker_draining", "The worker is shutting down.")
        if queue.count >= self._capacity:
            raise unavailable(
                "queue_full",
                f"The queue is full: the worker holds {self._capacity} requests "
                "(server.max_concurrent_requests). Try again shortly.",
            )
        with queue.held(), self.occupancy.held():
            yield


async def _relay(events: asyncio.Queue[Event], response: web.StreamResponse) -> None:
    """Writes events until the job's last one. Blank lines keep an idle connection alive."""
    while True:
        try:
            async with asyncio.timeout(KEEPALIVE_INTERVAL_S):
                batch = [await events.get()]
        except TimeoutError:
            await response.write(b"\n")
            continue
        batch += [events.get_nowait() for _ in range(events.qsize())]
        await response.write(b"".join(map(encode_event, batch)))
        if not isinstance(batch[-1], Accepted | Text):
            return
