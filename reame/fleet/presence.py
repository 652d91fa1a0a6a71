"""Heartbeats in ARCA: how a process announces itself, and how others find it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

import msgspec
from redis.asyncio import Redis

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet.keys import Roster
from reame.protocol.heartbeats import HEARTBEAT_INTERVAL_S, HEARTBEAT_TTL_S, GatewayBeat, Heartbeat
from reame.system.lifecycle import background

Beat = TypeVar("Beat", Heartbeat, GatewayBeat)


class Presence:
    def __init__(
        self, arca: ArcaLink, roster: Roster, describe: Callable[[], Heartbeat | GatewayBeat]
    ) -> None:
        self._arca = arca
        self._roster = roster
        self._describe = describe

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        await self.announce()
        async with background(self._beat()):
            yield
        await self._withdraw()

    async def announce(self) -> None:
        """Each beat says everything, so that a wiped ARCA is whole again after one."""
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use(background=True) as client:
                beat = self._describe()
                key, value = self._roster.member_key(beat.id), msgspec.json.encode(beat)
                await client.set(key, value, ex=HEARTBEAT_TTL_S)
                await client.sadd(self._roster.key, beat.id)

    async def _withdraw(self) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                await client.delete(self._roster.member_key(self._describe().id))

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)
            await self.announce()


async def read_roster(client: Redis, roster: Roster, shape: type[Beat]) -> list[Beat]:
    """The live members' heartbeats. It strikes the dead off the roster as it goes."""
    members = await client.smembers(roster.key)
    ids = [member.decode(errors="replace") for member in members if isinstance(member, bytes)]
    values = await get_many(client, list(map(roster.member_key, ids)))
    if dead := [member_id for member_id, value in zip(ids, values, strict=True) if value is None]:
        await client.srem(roster.key, *dead)
    beats = []
    for value in filter(None, values):
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # Another version's.
            beats.append(msgspec.json.decode(value, type=shape))
    return beats
