"""The block index in ARCA: for each block, the block stores that hold it.

A block store is a directory. Its id outlives its workers, and any of them can serve its blocks.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Sequence

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import CHECKPOINT_LENGTHS_KEY, block_key, block_store_key
from reame_workers.prefix.blocks import end_of
from reame_workers.prefix.store import BlockStore

# Entries of evicted blocks and dead boxes expire. Live ones are written again in half that time.
_ENTRY_TTL_S = 86_400
_CHECK_INTERVAL_S = 2.0
_BATCH = 200


class BlockIndex:
    """Raises ArcaUnavailableError."""

    def __init__(self, arca: ArcaLink, store: BlockStore, *, publish_lengths: bool) -> None:
        self._arca = arca
        self._store = store
        self._publish_lengths = publish_lengths
        self.store_id = store.identity()
        self._unpublished: set[str] = set()
        self._changed = asyncio.Event()

    async def holders(self, names: Sequence[str]) -> list[set[str]]:
        """For each block, the other stores that the index lists for it."""
        async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
            for name in names:
                pipe.smembers(block_key(name))
            found = await pipe.execute()
        return [{m.decode(errors="replace") for m in each} - {self.store_id} for each in found]

    async def checkpoint_lengths(self) -> set[int]:
        async with self._arca.use() as client:
            members = await client.smembers(CHECKPOINT_LENGTHS_KEY)
        return {int(member) for member in members if member.isdigit()}

    async def remove(self, name: str, store_id: str) -> None:
        async with self._arca.use() as client:
            await client.srem(block_key(name), store_id)

    def add(self, name: str) -> None:
        self._unpublished.add(name)
        self._changed.set()

    async def publish(self) -> None:
        checked_at = 0.0
        while True:
            self._changed.clear()
            with contextlib.suppress(ArcaUnavailableError):
                if time.monotonic() - checked_at >= _CHECK_INTERVAL_S:
                    checked_at = time.monotonic()
                    await self._republish_if_expired()
                while batch := list(itertools.islice(self._unpublished, _BATCH)):
                    await self._write(batch)
                    self._unpublished.difference_update(batch)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _CHECK_INTERVAL_S)

    async def _republish_if_expired(self) -> None:
        """Publishes every block again if this store's marker key is missing. That happens at the
        first start, after ARCA was wiped, and before the entries expire."""
        async with self._arca.use(background=True) as client:
            expired = await client.set(
                block_store_key(self.store_id), 1, nx=True, ex=_ENTRY_TTL_S // 2
            )
        if expired:
            self._unpublished.update(await asyncio.to_thread(self._store.names))

    async def _write(self, names: Sequence[str]) -> None:
        async with (
            self._arca.use(background=True) as client,
            client.pipeline(transaction=False) as pipe,
        ):
            for name in names:
                pipe.sadd(block_key(name), self.store_id)
                pipe.expire(block_key(name), _ENTRY_TTL_S)
            if self._publish_lengths:
                pipe.sadd(CHECKPOINT_LENGTHS_KEY, *map(end_of, names))
                pipe.expire(CHECKPOINT_LENGTHS_KEY, _ENTRY_TTL_S)
            await pipe.execute()
