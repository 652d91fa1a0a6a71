"""Access to what users stored in ARCA. Unlike a cache, it is worth waiting for."""

import contextlib
from collections.abc import AsyncIterator

from redis.asyncio import Redis
from redis.exceptions import ResponseError

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError

_TIMEOUT_S = 10.0


class StoreError(RequestError):
    def __init__(self, cause: ArcaUnavailableError) -> None:
        message = f"This is kept in ARCA, which did not answer or is full ({cause})."
        super().__init__(Problem(503, "arca_unavailable", message))
        # Whether ARCA said no. If it was only silent, it may still carry out the command.
        self.refused = isinstance(cause.__cause__, ResponseError)


@contextlib.asynccontextmanager
async def user_data(arca: ArcaLink) -> AsyncIterator[Redis]:
    try:
        # As a background caller, it tries even if a cache look-up has just given up.
        async with arca.use(background=True, timeout_s=_TIMEOUT_S) as client:
            yield client
    except ArcaUnavailableError as error:
        raise StoreError(error) from None
