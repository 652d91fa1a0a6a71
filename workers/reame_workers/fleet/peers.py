"""Fetches blocks from other boxes, when that is quicker than computing them."""

import asyncio
import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, TypeVar

import aiohttp

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import WORKERS
from reame.fleet.presence import read_roster
from reame.protocol.heartbeats import Heartbeat, Pace
from reame_workers.fleet.block_index import BlockIndex
from reame_workers.prefix.blocks import Block

T = TypeVar("T")

# A fetch may take as long as computing the block would, plus this much for network latency.
_SLACK_S = 0.5
# A link that proved too slow is measured again after this long.
_RETEST_S = 60.0
_ROSTER_FRESH_S = 2.0
_SMOOTHING = 0.3


class _Link(NamedTuple):
    token_s: float
    measured_at: float


class Peers:
    """Implements RemoteStores. Its methods block, so only the disk's threads may call them."""

    def __init__(
        self,
        arca: ArcaLink,
        index: BlockIndex,
        http: aiohttp.ClientSession,
        pace: Callable[[], Pace],
    ) -> None:
        self._arca = arca
        self._index = index
        self._http = http
        self._pace = pace
        self._loop = asyncio.get_running_loop()
        self._links: dict[str, _Link] = {}
        self._workers: dict[str, Heartbeat] = {}
        self._roster_read_at = 0.0

    def fetch(self, block: Block) -> tuple[bytes, str] | None:
        return self._call(self._fetch(block), None, self._deadline_s(block))

    def held(self, blocks: Sequence[Block]) -> list[bool]:
        holders = self._call(self._index.holders([block.name for block in blocks]), None)
        return list(map(bool, holders)) if holders else [False] * len(blocks)

    def checkpoint_lengths(self) -> set[int]:
        return self._call(self._index.checkpoint_lengths(), set[int]())

    def report_damaged(self, block: Block, store_id: str) -> None:
        self._call(self._index.remove(block.name, store_id), None)

    def announce(self, block: Block) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._index.add, block.name)

    def _call(self, work: Coroutine[Any, Any, T], fallback: T, extra_s: float = 0) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result(2 + 2 * extra_s)
        except (
            ArcaUnavailableError,
            TimeoutError,
            RuntimeError,
            concurrent.futures.CancelledError,
        ):
            return fallback

    async def _fetch(self, block: Block) -> tuple[bytes, str] | None:
        (holders,) = await self._index.holders([block.name])
        for store_id in sorted(holders, key=self._token_s):
            if self._token_s(store_id) >= self._pace().prompt_token_s:
                break
            worker = await self._worker_of(store_id)
            if worker and (data := await self._download(block, worker, store_id)):
                return data, store_id
        return None

    async def _download(self, block: Block, worker: Heartbeat, store_id: str) -> bytes | None:
        started, deadline_s = time.monotonic(), self._deadline_s(block)
        try:
            async with (
                asyncio.timeout(deadline_s),
                self._http.get(
                    f"{worker.url}/blocks/{block.name}", headers=worker.authorization
                ) as reply,
            ):
                if reply.status == 404:
                    await self._index.remove(block.name, store_id)
                    return None
                reply.raise_for_status()
                data = await reply.read()
        except TimeoutError:
            self._measure(store_id, deadline_s / (block.end - block.start))
            return None
        except aiohttp.ClientError:
            # The worker is gone. A later roster may list another that serves this store.
            self._workers.pop(store_id, None)
            return None
        self._measure(store_id, (time.monotonic() - started) / (block.end - block.start))
        return data

    def _deadline_s(self, block: Block) -> float:
        return (block.end - block.start) * self._pace().prompt_token_s + _SLACK_S

    def _token_s(self, store_id: str) -> float:
        """Transfer time for each token. An unmeasured link counts as fast, so that it gets
        tried."""
        link = self._links.get(store_id)
        return link.token_s if link and time.monotonic() - link.measured_at < _RETEST_S else 0.0

    def _measure(self, store_id: str, token_s: float) -> None:
        old_s = self._token_s(store_id) or token_s
        self._links[store_id] = _Link(old_s + _SMOOTHING * (token_s - old_s), time.monotonic())

    async def _worker_of(self, store_id: str) -> Heartbeat | None:
        if time.monotonic() - self._roster_read_at > _ROSTER_FRESH_S:
            async with self._arca.use() as client:
                beats = await read_roster(client, WORKERS, Heartbeat)
            self._roster_read_at = time.monotonic()
            oldest_first = sorted(beats, key=lambda beat: beat.started_at)
            self._workers = {b.shelf: b for b in oldest_first if b.shelf and not b.draining}
        return self._workers.get(store_id)
