"""A worker as a member of a fleet: its HTTP face, its heartbeat, and what it shares."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Callable

import aiohttp
import structlog

from reame.arca_link import ArcaLink
from reame.config import Config
from reame.fleet import WORKERS, Heartbeat
from reame.http import serving
from reame.lifecycle import Shutdown, background, first_of
from reame.presence import Presence
from reame_workers.assembly import Worker
from reame_workers.fleet.block_index import BlockIndex
from reame_workers.fleet.corpus import CorpusLink
from reame_workers.fleet.erasure import ErasureWatch
from reame_workers.fleet.experience import Experience
from reame_workers.fleet.peers import Peers
from reame_workers.http_face import HttpFace

log = structlog.get_logger()


class Member:
    def __init__(
        self, worker: Worker, arca: ArcaLink, config: Config, url: str, group: str
    ) -> None:
        self._worker = worker
        self._arca = arca
        self._config = config
        self._url = url
        self._group = group
        self._id = f"w-{secrets.token_hex(4)}"
        self._token = secrets.token_urlsafe(32)
        self._started_at = int(time.time())
        self._shelf_id: str | None = None
        self._corpus = worker.archive and CorpusLink(arca, worker.archive, worker.corpus)
        self._erasure = ErasureWatch(arca, self._erase)
        self._face = HttpFace(worker, self._token, config.server)

    async def serve(
        self, listener: socket.socket, shutdown: Shutdown, on_ready: Callable[[], object]
    ) -> None:
        """Serves until told to stop, then finishes its jobs and leaves their blocks on disk."""
        thread, presence = self._worker.thread, Presence(self._arca, WORKERS, self._describe)
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(contextlib.aclosing(self._arca))
            await self._erasure.check()
            await stack.enter_async_context(background(self._erasure.follow()))
            await self._share_blocks(stack)
            await self._share_drafts(stack)
            async with serving(self._face.app, listener), presence.kept():
                log.info("worker ready", worker=self._id, url=self._url)
                on_ready()
                await first_of(shutdown.requested.wait(), asyncio.wrap_future(thread.ended))
                self._face.draining = True
                await presence.announce()
                await self._face.occupancy.drained(shutdown)
            thread.stop()
            await asyncio.wrap_future(thread.ended)

    async def _share_blocks(self, stack: contextlib.AsyncExitStack) -> None:
        worker, shelf = self._worker, self._worker.shelf
        # The workers of a local ARCA already share one disk.
        if shelf and self._config.cache.peers and not self._arca.is_local:
            index = BlockIndex(self._arca, shelf.store, checkpoints=not worker.traits.cuttable)
            http = await stack.enter_async_context(aiohttp.ClientSession())
            shelf.remote = Peers(self._arca, index, http, lambda: worker.meter.pace)
            self._shelf_id = index.shelf_id
            await stack.enter_async_context(background(index.publish()))

    async def _share_drafts(self, stack: contextlib.AsyncExitStack) -> None:
        worker = self._worker
        experience = Experience(self._arca, worker.drafter.guesser.acceptance, worker.card().digest)
        await experience.adopt()
        # On the way out, what was learned since the last round is sent too.
        stack.push_async_callback(experience.share)
        await stack.enter_async_context(background(experience.keep_sharing()))
        if self._corpus:
            stack.push_async_callback(self._corpus.flush)
            await stack.enter_async_context(background(self._corpus.follow()))

    async def _erase(self) -> None:
        await self._worker.erase()
        if self._corpus:
            self._corpus.forget()

    def _describe(self) -> Heartbeat:
        return Heartbeat(
            id=self._id,
            url=self._url,
            token=self._token,
            model=self._worker.card(),
            pace=self._worker.meter.pace,
            started_at=self._started_at,
            requests=dict(self._face.requests_by_gateway),
            shelf=self._shelf_id,
            group=self._group,
            erased=self._erasure.obeyed,
            draining=self._face.draining,
        )
