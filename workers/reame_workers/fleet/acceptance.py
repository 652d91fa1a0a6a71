"""Shares draft acceptance rates through ARCA, so that a new worker need not learn them again."""

import asyncio
import contextlib

import msgspec

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import acceptance_key
from reame_workers.drafting.acceptance import Acceptance, AcceptanceCounts

_INTERVAL_S = 2.0
_TTL_S = 30 * 86_400


class AcceptanceSync:
    def __init__(self, arca: ArcaLink, acceptance: Acceptance, model_digest: str) -> None:
        self._arca = arca
        self._acceptance = acceptance
        self._key = acceptance_key(model_digest)
        self._shared: AcceptanceCounts = {}

    async def adopt(self) -> None:
        with contextlib.suppress(ArcaUnavailableError, msgspec.DecodeError, UnicodeDecodeError):
            async with self._arca.use() as client:
                stored = await client.get(self._key)
            self._shared = msgspec.json.decode(stored or b"{}", type=dict[str, tuple[float, float]])
            self._acceptance.adopt(self._shared)

    async def publish_periodically(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_S)
            await self.share()

    async def share(self) -> None:
        if (counts := self._acceptance.export()) != self._shared:
            with contextlib.suppress(ArcaUnavailableError):
                async with self._arca.use() as client:
                    await client.set(self._key, msgspec.json.encode(counts), ex=_TTL_S)
                self._shared = counts
