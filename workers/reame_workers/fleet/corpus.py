"""Shares Palimpsest's answers with the fleet, through a stream in ARCA."""

import asyncio
import contextlib
import hashlib
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import CORPUS_ENTRIES, CORPUS_FIELD, CORPUS_TENANT_FIELD, corpus_key
from reame_workers.drafting.palimpsest.archive import Palimpsest
from reame_workers.drafting.palimpsest.log import NO_TENANT, Record

_POLL_INTERVAL_S = 0.25
_PAGE_ENTRIES = 500
# Answers kept for ARCA while it is down.
_MAX_UNSENT = 1000


class CorpusSync:
    def __init__(self, arca: ArcaLink, archive: Palimpsest, corpus: str) -> None:
        self._arca = arca
        self._archive = archive
        self._key = corpus_key(corpus)
        self._position = b"-"
        self._unsent: deque[Record] = deque(maxlen=_MAX_UNSENT)
        archive.on_record = self._unsent.append

    async def follow(self, obey_erasure: Callable[[], Awaitable[None]]) -> None:
        while True:
            if self._unsent:  # They may predate an erasure that was ordered during an outage.
                await obey_erasure()
            await self._send()
            with contextlib.suppress(ArcaUnavailableError):
                while await self._receive():
                    pass
            await asyncio.sleep(_POLL_INTERVAL_S)

    async def flush(self) -> None:
        await asyncio.wrap_future(self._archive.settled())
        await self._send()

    async def _send(self) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            while self._unsent:
                record = self._unsent[0]
                fields: dict[Any, Any] = {CORPUS_FIELD: record.tokens, b"id": record.id}
                if record.tenant != NO_TENANT:
                    fields[CORPUS_TENANT_FIELD] = record.tenant
                async with self._arca.use() as client:
                    await client.xadd(self._key, fields, maxlen=CORPUS_ENTRIES)
                with contextlib.suppress(ValueError):  # It may have been pushed out meanwhile.
                    self._unsent.remove(record)

    def forget(self) -> None:
        self._unsent.clear()
        self._position = b"-"

    async def _receive(self) -> bool:
        """Returns whether there may be more."""
        async with self._arca.use(background=True) as client:
            entries: Any = await client.xrange(self._key, self._position, count=_PAGE_ENTRIES)
        if entries:
            self._position = b"(" + entries[-1][0]
            await asyncio.wrap_future(self._archive.learn([_record(*entry) for entry in entries]))
        return len(entries) == _PAGE_ENTRIES


def _record(entry_id: bytes, fields: dict[bytes, bytes]) -> Record:
    """ARCA.OBSERVE writes only the tokens."""
    record_id = fields.get(b"id") or hashlib.blake2s(entry_id, digest_size=8).digest()
    return Record(
        record_id, fields.get(CORPUS_TENANT_FIELD, NO_TENANT), fields.get(CORPUS_FIELD, b"")
    )
