"""A lock in ARCA that all gateways share.

It expires unless its holder renews it, so a gateway that dies blocks nobody for long. It orders
turns and guards no data: if it is lost, two turns overlap and both are still stored.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame_gateway.user_data import user_data

_TTL_S = 10
_RENEWAL_INTERVAL_S = 3.0
_POLL_INTERVAL_S = 0.05


@contextlib.asynccontextmanager
async def holding_lock(arca: ArcaLink, key: str) -> AsyncIterator[None]:
    while not await _acquire(arca, key):  # noqa: ASYNC110  # The holder is in another process.
        await asyncio.sleep(_POLL_INTERVAL_S)
    renewing = asyncio.create_task(_renew(arca, key))
    try:
        yield
    finally:
        renewing.cancel()
        with contextlib.suppress(ArcaUnavailableError):
            async with arca.use() as client:
                await client.delete(key)


async def _acquire(arca: ArcaLink, key: str) -> bool:
    async with user_data(arca) as client:
        return bool(await client.set(key, b"", nx=True, ex=_TTL_S))


async def _renew(arca: ArcaLink, key: str) -> None:
    while True:
        await asyncio.sleep(_RENEWAL_INTERVAL_S)
        with contextlib.suppress(ArcaUnavailableError):
            async with arca.use(background=True) as client:
                await client.expire(key, _TTL_S)
