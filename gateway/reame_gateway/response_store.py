"""The responses that `/v1/responses` keeps in ARCA, so that a conversation can go on from one.

They have no TTL, because ARCA may evict any key that has one. Gateways delete them when they are
due, from an index that is sorted by that time.
"""

import asyncio
import contextlib
import re
import time
from typing import cast

import msgspec
from msgspec import Struct

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import response_key
from reame_gateway.message_json import Json
from reame_gateway.user_data import StoreError, decode_stored, user_data

_FORMAT_VERSION = 1
_ID = re.compile(r"resp_[0-9a-f]{24}")
_INDEX_KEY = response_key("")
_DAY_S = 86_400
# The end of an answer waits for it.
_WRITE_TIMEOUT_S = 2.0
_SWEEP_INTERVAL_S = 600
_SWEPT_AT_ONCE = 200


class StoredResponse(Struct):
    """The response and its items are in the API's own shapes, which do not change."""

    response: Json
    # All that came before it, the earlier turns included. So it needs no other response.
    input_items: list[Json]
    salt: str
    expires_at: int
    version: int = _FORMAT_VERSION


class ResponseStore:
    def __init__(self, arca: ArcaLink, lifetime_days: int) -> None:
        self._arca = arca
        self._lifetime_days = lifetime_days

    async def put(self, response: Json, input_items: list[Json], salt: str) -> bool:
        """Returns False if ARCA is down or full, since an answer never depends on it."""
        expires_at = int(time.time()) + self._lifetime_days * _DAY_S
        value = msgspec.json.encode(StoredResponse(response, input_items, salt, expires_at))
        with contextlib.suppress(StoreError):
            async with user_data(self._arca, _WRITE_TIMEOUT_S) as client:
                # The index comes first, so that nothing is stored that it does not list.
                await client.zadd(_INDEX_KEY, {response["id"]: expires_at})
                await client.set(response_key(response["id"]), value)
            return True
        return False

    async def read(self, response_id: str, param: str | None = None) -> StoredResponse:
        if _ID.fullmatch(response_id):
            async with user_data(self._arca) as client:
                value = await client.get(response_key(response_id))
            stored = value and decode_stored(value, StoredResponse, _FORMAT_VERSION, "response")
            if stored and stored.expires_at > time.time():
                return stored
        raise self._not_found(param)

    async def delete(self, response_id: str) -> None:
        if not (_ID.fullmatch(response_id) and await self._remove([response_id])):
            raise self._not_found(None)

    async def remove_expired_forever(self) -> None:
        while True:
            with contextlib.suppress(StoreError):
                while expired := await self._expired():
                    await self._remove(expired)
            await asyncio.sleep(_SWEEP_INTERVAL_S)

    async def _expired(self) -> list[str]:
        async with user_data(self._arca) as client:
            oldest = await client.zrange(_INDEX_KEY, 0, _SWEPT_AT_ONCE - 1, withscores=True)
        due = cast(list[tuple[bytes, float]], oldest)
        return [name.decode() for name, expires_at in due if expires_at <= time.time()]

    async def _remove(self, ids: list[str]) -> int:
        async with user_data(self._arca) as client:
            removed = await client.unlink(*map(response_key, ids))
            await client.zrem(_INDEX_KEY, *ids)
        return int(removed)

    def _not_found(self, param: str | None) -> RequestError:
        message = (
            f"There is no such response. One is kept for {self._lifetime_days} days "
            "(server.stored_response_days), and only if its `store` was true."
        )
        return RequestError(Problem(404, "response_not_found", message, param))
