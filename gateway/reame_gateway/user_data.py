"""Access to what users stored in ARCA. Unlike a cache, it is worth waiting for."""

import contextlib
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaFullError, ArcaLink, ArcaUnavailableError
from reame.fleet.room import FULL_ADVICE

_TIMEOUT_S = 10.0

_Record = TypeVar("_Record", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    version: int


class StoreError(RequestError):
    def __init__(self, cause: ArcaUnavailableError) -> None:
        message = f"This is kept in ARCA, which did not answer ({cause})."
        if isinstance(cause, ArcaFullError):
            message = f"This is kept in ARCA, which is full. {FULL_ADVICE}"
        super().__init__(Problem(503, "arca_unavailable", message))
        self.reason = str(cause)
        # Whether ARCA said no. If it was only silent, it may still carry out the command.
        self.refused = isinstance(cause.__cause__, ResponseError)


@contextlib.asynccontextmanager
async def user_data(arca: ArcaLink, timeout_s: float = _TIMEOUT_S) -> AsyncIterator[Redis]:
    """It outlasts a restart of ARCA by sending a command again, so every write must allow that."""
    try:
        # As a background caller, it tries even if a cache look-up has just given up.
        async with arca.use(background=True, patient=True, timeout_s=timeout_s) as client:
            yield client
    except ArcaUnavailableError as error:
        raise StoreError(error) from None


def decode_stored(value: bytes | str, shape: type[_Record], version: int, what: str) -> _Record:
    """Reads a JSON record that has a `version`. `what` names it in the error."""
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
        if msgspec.json.decode(value, type=_Versioned).version == version:
            return msgspec.json.decode(value, type=shape)
    message = f"This {what} is damaged, or was written by a newer Reame."
    raise RequestError(Problem(409, f"{what}_unreadable", message))
