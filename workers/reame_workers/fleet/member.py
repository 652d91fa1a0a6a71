"""A worker as a member of a fleet: its HTTP server, its heartbeat, and what it shares."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Callable

import structlog

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import WORKERS
from reame.fleet.presence import Presence
from reame.protocol.heartbeats import HEARTBEAT_INTERVAL_S, Heartbeat
from reame.system.http import serving
from reame.system.lifecycle import Shutdown, background, first_of
from reame.system.version import VERSION
from reame_workers.encoder_worker import EncoderWorker
from reame_workers.fleet.erasure import ErasureWatch
from reame_workers.fleet.sharing import FleetSharing
from reame_workers.server import WorkerServer
from reame_workers.text_worker import TextWorker

log = structlog.get_logger()


class FleetMember:
    def __init__(
        self,
        worker: TextWorker | EncoderWorker,
        arca: ArcaLink,
        config: Config,
        url: str,
        group: str,
    ) -> None:
        self._worker = worker
        self._arca = arca
        self._url = url
        self._group = group
        self._id = f"w-{secrets.token_hex(4)}"
        self._token = secrets.token_urlsafe(32)
        self._started_at = int(time.time())
        self._sharing = (
            FleetSharing(worker, arca, config) if isinstance(worker, TextWorker) else None
        )
        self._erasure = ErasureWatch(arca, self._erase)
        self._server = WorkerServer(worker, self._token, config)

    async def serve(
        self, listener: socket.socket, shutdown: Shutdown, on_ready: Callable[[], object]
    ) -> None:
        """Serves until told to stop, then finishes its jobs and leaves their blocks on disk."""
        worker, presence = self._worker, Presence(self._arca, WORKERS, self._describe)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(contextlib.aclosing(self._arca))
            await self._erasure.check()
            await stack.enter_async_context(background(self._erasure.follow()))
            if self._sharing:
                await self._sharing.start(stack, self._erasure)
            async with serving(self._server.app, listener), presence.kept():
                log.info("worker ready", worker=self._id, url=self._url)
                on_ready()
                await first_of(shutdown.requested.wait(), asyncio.wrap_future(worker.ended))
                self._server.draining = True
                await presence.announce()
                await asyncio.gather(
                    self._server.occupancy.drained(shutdown), self._await_gateways(shutdown)
                )
            worker.stop()
            await asyncio.wrap_future(worker.ended)

    async def _await_gateways(self, shutdown: Shutdown) -> None:
        """Gives them time to see that it is draining, or they would wait for it to beat again."""
        await first_of(asyncio.sleep(HEARTBEAT_INTERVAL_S), shutdown.forced.wait())

    async def _erase(self) -> None:
        await self._worker.erase()
        if self._sharing:
            self._sharing.forget()

    def _describe(self) -> Heartbeat:
        return Heartbeat(
            id=self._id,
            url=self._url,
            token=self._token,
            model=self._worker.card(),
            pace=self._worker.pace,
            started_at=self._started_at,
            requests=dict(self._server.requests_by_gateway),
            shelf=self._sharing.store_id if self._sharing else None,
            group=self._group,
            erased=self._erasure.obeyed,
            draining=self._server.draining,
            version=VERSION,
        )
