"""Conversations that the server remembers, kept in ARCA and never evicted.

A session is one list of records. Every change is a single command that cannot create the list, so
gateways need no lock, and a turn that ends after a DELETE cannot bring the session back.
"""

import re
import secrets
import time
from typing import NamedTuple

import msgspec
from msgspec import Struct

from reame.arca_link import ArcaLink
from reame.errors import Problem, RequestError
from reame.fleet import session_key
from reame.messages import Message, Toolbox
from reame_gateway.user_data import insisting

_FORMAT_VERSION = 1
_ID = re.compile(r"sess_[0-9a-f]{40}")


class Setting(Struct, frozen=True, omit_defaults=True):
    """What decides a session's KV, besides its messages."""

    model: str | None = None
    salt: str = ""
    toolbox: Toolbox | None = None
    thinking: bool | None = None


class _Header(Struct, tag="header"):
    version: int
    created: int


class _Turn(Struct, tag="turn"):
    # redis-py sends a command again when a connection breaks, so a turn may be stored twice.
    id: str
    messages: tuple[Message, ...]
    setting: Setting


class _Saved(Struct, tag="saved"):
    pass


_decode = msgspec.json.Decoder(_Header | _Turn | _Saved).decode


class Session(NamedTuple):
    id: str
    created: int
    messages: tuple[Message, ...]
    setting: Setting
    # How many messages its snapshot has, and the place of that snapshot's record.
    saved_messages: int | None
    saved_at: int


class Sessions:
    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def create(self, messages: tuple[Message, ...], setting: Setting) -> Session:
        session = Session(
            f"sess_{secrets.token_hex(20)}", int(time.time()), messages, setting, None, 0
        )
        header = msgspec.json.encode(_Header(_FORMAT_VERSION, session.created))
        async with insisting(self._arca) as client:
            await client.rpush(session_key(session.id), header, _turn(messages, setting))
        return session

    async def read(self, session_id: str) -> Session:
        async with insisting(self._arca) as client:
            stored = await client.lrange(_key(session_id), 0, -1)
        if not stored:
            raise _not_found()
        try:
            return _replay(session_id, [_decode(record) for record in stored])
        except ValueError:
            message = "This session is damaged, or was written by a newer Reame."
            raise RequestError(Problem(409, "session_unreadable", message)) from None

    async def extend(
        self, session_id: str, messages: tuple[Message, ...], setting: Setting
    ) -> None:
        await self._append(session_id, _turn(messages, setting))

    async def save(self, session_id: str) -> Session:
        await self._append(session_id, msgspec.json.encode(_Saved()))
        return await self.read(session_id)

    async def load(self, session_id: str) -> Session:
        """Goes back to the snapshot, and forgets the turns since."""
        session = await self.read(session_id)
        if session.saved_messages is None:
            message = "This session has no snapshot to load: save it first."
            raise RequestError(Problem(409, "session_not_saved", message))
        async with insisting(self._arca) as client:
            await client.ltrim(_key(session_id), 0, session.saved_at)
        return await self.read(session_id)

    async def delete(self, session_id: str) -> None:
        async with insisting(self._arca) as client:
            if not await client.delete(_key(session_id)):
                raise _not_found()

    async def _append(self, session_id: str, record: bytes) -> None:
        async with insisting(self._arca) as client:
            if not await client.rpushx(_key(session_id), record.decode()):
                raise _not_found()


def _key(session_id: str) -> str:
    if not _ID.fullmatch(session_id):
        raise _not_found()
    return session_key(session_id)


def _turn(messages: tuple[Message, ...], setting: Setting) -> bytes:
    return msgspec.json.encode(_Turn(secrets.token_hex(8), messages, setting))


def _replay(session_id: str, records: list[_Header | _Turn | _Saved]) -> Session:
    header = records[0]
    if not isinstance(header, _Header) or header.version != _FORMAT_VERSION:
        raise ValueError("another format")
    messages: list[Message] = []
    setting, saved_messages, saved_at, seen = Setting(), None, 0, set()
    for place, record in enumerate(records):
        if isinstance(record, _Saved):
            saved_messages, saved_at = len(messages), place
        elif isinstance(record, _Turn) and record.id not in seen:
            seen.add(record.id)
            messages += record.messages
            setting = record.setting
    return Session(session_id, header.created, tuple(messages), setting, saved_messages, saved_at)


def _not_found() -> RequestError:
    message = "There is no such session: make one with POST /v1/sessions."
    return RequestError(Problem(404, "session_not_found", message, "session_id"))
