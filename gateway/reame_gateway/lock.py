"""A lock in ARCA that all gateways share.

It expires unless its holder renews it, so a gateway that dies blocks nobody for long. It orders
work and guards no data: if it is lost, two of a session's turns overlap and both are still stored,
or some of a batch's rows are computed twice and stored once.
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
    async with _kept(arca, key):
        yield


@contextlib.asynccontextmanager
async def trying_lock(arca: ArcaLink, key: str) -> AsyncIterator[bool]:
    """Does not wait. Yields whether the lock is held."""
    is_held = await _acquire(arca, key)
    async with _kept(arca, key) if is_held else contextlib.nullcontext():
        yield is_held


@contextlib.asynccontextmanager
async def _kept(arca: ArcaLink, key: str) -> AsyncIterator[None]:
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
