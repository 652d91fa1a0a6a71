"""ARCA as the keeper of what users stored, which unlike a cache is worth waiting for."""

import contextlib
from collections.abc import AsyncIterator

from redis.asyncio import Redis

from reame.arca_link import ArcaLink, ArcaUnavailableError
from reame.errors import unavailable

_TIMEOUT_S = 10.0


@contextlib.asynccontextmanager
async def insisting(arca: ArcaLink) -> AsyncIterator[Redis]:
    try:
        # Even if a cache look-up has just given up on it.
        async with arca.use(background=True, timeout_s=_TIMEOUT_S) as client:
            yield client
    except ArcaUnavailableError as error:
        message = f"This is kept in ARCA, which did not answer or is full ({error})."
        raise unavailable("arca_unavailable", message) from None
