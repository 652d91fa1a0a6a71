"""Sessions in ARCA, where they are never evicted.

A session is one list of records. Every change is a single command that cannot create the list, so
a turn that ends after a DELETE cannot bring the session back.
"""

import asyncio
import contextlib
import re
import secrets
import time
from collections.abc import Sequence

from reame.errors import Problem, RequestError, unavailable
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import session_key, session_lock_key
from reame.protocol.prompts import Message
from reame_gateway.lock import holding_lock
from reame_gateway.sessions import records
from reame_gateway.sessions.session import Session, Setting
from reame_gateway.user_data import StoreError, user_data

_ID = re.compile(r"sess_[0-9a-f]{40}")
# How long, and how often, a write that got no reply is sent again.
_RESEND_FOR_S, _RESEND_INTERVAL_S = 60.0, 0.5
_SCAN_TIMEOUT_S = 600.0


class SessionStore:
    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def create(self, messages: tuple[Message, ...], setting: Setting) -> Session:
        now = int(time.time())
        session = Session(f"sess_{secrets.token_hex(20)}", now, now, messages, setting)
        stored = records.header_record(now), records.turn_record(messages, setting)
        async with user_data(self._arca) as client:
            await client.rpush(session_key(session.id), *stored)
        return session

    async def read(self, session_id: str) -> Session:
        async with user_data(self._arca) as client:
            stored = await client.lrange(session_key(_checked(session_id)), 0, -1)
        if not stored:
            raise _not_found()
        try:
            return records.read_session(session_id, stored)
        except ValueError:
            message = "This session is damaged, or was written by a newer Reame."
            raise RequestError(Problem(409, "session_unreadable", message)) from None

    def locked(self, session_id: str) -> contextlib.AbstractAsyncContextManager[None]:
        """Waits for the session's running turn on any gateway, and makes later ones wait."""
        return holding_lock(self._arca, session_lock_key(_checked(session_id)))

    async def add_turn(
        self, session_id: str, messages: Sequence[Message], setting: Setting
    ) -> None:
        await self._append(session_id, records.turn_record(messages, setting))

    async def save(self, session_id: str) -> Session:
        await self._append(session_id, records.SNAPSHOT_RECORD)
        return await self.read(session_id)

    async def load(self, session_id: str) -> Session:
        """Goes back to the snapshot, and forgets the turns since."""
        session = await self.read(session_id)
        if session.saved_messages is None:
            message = "This session has no snapshot to load: save it first."
            raise RequestError(Problem(409, "session_not_saved", message))
        async with user_data(self._arca) as client:
            await client.ltrim(session_key(session_id), 0, session.saved_record)
        return await self.read(session_id)

    async def delete(self, session_id: str) -> None:
        if not await self.discard(session_id):
            raise _not_found()

    async def discard(self, session_id: str) -> bool:
        """Returns whether it existed."""
        async with user_data(self._arca) as client:
            return bool(await client.delete(session_key(_checked(session_id))))

    async def ids(self) -> set[str]:
        async with user_data(self._arca, _SCAN_TIMEOUT_S) as client:
            keys = [key async for key in client.scan_iter(session_key("*"), count=1000)]
        names = (key.decode(errors="replace").removeprefix(session_key("")) for key in keys)
        return set(filter(_ID.fullmatch, names))

    async def is_locked(self, session_id: str) -> bool:
        async with user_data(self._arca) as client:
            return bool(await client.exists(session_lock_key(session_id)))

    async def _require(self, session_id: str) -> None:
        async with user_data(self._arca) as client:
            if not await client.exists(session_key(_checked(session_id))):
                raise _not_found()

    async def _append(self, session_id: str, record: bytes) -> None:
        """An error means that nothing was stored, unless it says otherwise.

        A hung ARCA runs the commands that it was sent once it wakes. So a read goes first, and
        a write that then gets no reply is repeated rather than reported as a failure.
        """
        await self._require(session_id)
        give_up_at = time.monotonic() + _RESEND_FOR_S
        while time.monotonic() < give_up_at:
            try:
                async with user_data(self._arca) as client:
                    if await client.rpushx(session_key(session_id), record.decode()):
                        return
                raise _not_found()
            except StoreError as error:
                if error.refused:
                    raise
            await asyncio.sleep(_RESEND_INTERVAL_S)
        message = (
            "ARCA stopped answering while this was being stored, and may have kept it: "
            "read the session before you send it again."
        )
        raise unavailable("outcome_unknown", message)


def _checked(session_id: str) -> str:
    if not _ID.fullmatch(session_id):
        raise _not_found()
    return session_id


def _not_found() -> RequestError:
    message = "There is no such session: make one with POST /v1/sessions."
    return RequestError(Problem(404, "session_not_found", message, "session_id"))
