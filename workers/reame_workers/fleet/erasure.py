"""Obeys `reame erase`, even an order that was given while this worker was not running."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog

from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.erasure import last_erasure, note_erasure
from reame.fleet.keys import ERASURE_KEY

log = structlog.get_logger()

_POLL_INTERVAL_S = 0.5


class ErasureWatch:
    def __init__(self, arca: ArcaLink, erase: Callable[[], Awaitable[None]]) -> None:
        self._arca = arca
        self._erase = erase
        self._obeying = asyncio.Lock()
        # The id of the last order carried out.
        self.obeyed = self._attempted = last_erasure()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            await self.check()

    async def check(self) -> None:
        """Returns once the latest order has been carried out, whoever began it."""
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                stored = await client.get(ERASURE_KEY)
            async with self._obeying:
                if isinstance(stored, bytes) and stored.hex() != self._attempted:
                    await self._obey(stored.hex())

    async def _obey(self, order: str) -> None:
        self._attempted = order
        try:
            await self._erase()
        except (OSError, UserError) as error:
            log.error("cannot erase", reason=str(error))
            return
        note_erasure(order)
        self.obeyed = order
        log.info("erased the caches and the archive")
