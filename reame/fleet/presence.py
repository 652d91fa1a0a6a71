"""Heartbeats in ARCA: how a process announces itself, and how others find it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TypeVar, cast

import msgspec
from redis.asyncio import Redis

from reame.fleet.arca_link import ArcaFullError, ArcaLink, ArcaUnavailableError, get_many
from reame.fleet.keys import Roster
from reame.fleet.room import write_despite_limit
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
        self._overflowed = False

    @contextlib.asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        await self.announce()
        async with background(self._beat()):
            yield
        await self._withdraw()

    async def announce(self) -> None:
        """Every heartbeat is complete, so an ARCA that was restarted or wiped needs only one."""
        with contextlib.suppress(ArcaUnavailableError):
            if not await self._write():
                await self._write_overflow()

    async def _write(self) -> bool:
        """Returns False if a full Redis refused the heartbeat, or evicted it at once."""
        beat = self._describe()
        key = self._roster.member_key(beat.id)
        with contextlib.suppress(ArcaFullError):
            async with self._arca.use(background=True) as client:
                await client.set(key, msgspec.json.encode(beat), ex=HEARTBEAT_TTL_S)
                await client.sadd(self._roster.key, beat.id)
                if self._overflowed:  # Or readers would prefer that older heartbeat.
                    await client.hdel(self._roster.overflow_key, beat.id)
                    self._overflowed = False
                return bool(await client.exists(key))
        return False

    async def _write_overflow(self) -> None:
        """A full Redis may evict any key that has a TTL, so this one has its expiry inside it."""
        async with self._arca.use(background=True) as client:
            expires_at, beat = await _server_time(client) + HEARTBEAT_TTL_S, self._describe()
            self._overflowed = True
            entry = b"%d %b" % (expires_at, msgspec.json.encode(beat))
            await write_despite_limit(client, "HSET", self._roster.overflow_key, beat.id, entry)

    async def _withdraw(self) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                member_id = self._describe().id
                await client.delete(self._roster.member_key(member_id))
                await client.hdel(self._roster.overflow_key, member_id)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL_S)
            await self.announce()


async def read_roster(client: Redis, roster: Roster, shape: type[Beat]) -> list[Beat]:
    """Returns the heartbeats of the live members, and removes the others from the roster."""
    values = await _read_members(client, roster) | await _read_overflow(client, roster)
    beats = []
    for value in values.values():
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # Another version's.
            beats.append(msgspec.json.decode(value, type=shape))
    return beats


async def _read_members(client: Redis, roster: Roster) -> dict[str, bytes]:
    members = await client.smembers(roster.key)
    ids = [member.decode(errors="replace") for member in members if isinstance(member, bytes)]
    values = await get_many(client, list(map(roster.member_key, ids)))
    live = {member_id: value for member_id, value in zip(ids, values, strict=True) if value}
    if dead := set(ids) - live.keys():
        await client.srem(roster.key, *dead)
    return live


async def _read_overflow(client: Redis, roster: Roster) -> dict[str, bytes]:
    entries = cast(dict[bytes, bytes], await client.hgetall(roster.overflow_key))
    now, live = await _server_time(client) if entries else 0, {}
    for field, entry in entries.items():
        member_id, (expires_at, _, value) = field.decode(errors="replace"), entry.partition(b" ")
        if expires_at.isdigit() and int(expires_at) > now:
            live[member_id] = value
        else:
            await client.hdel(roster.overflow_key, member_id)
    return live


async def _server_time(client: Redis) -> int:
    """In seconds. The boxes' own clocks may disagree."""
    seconds, _ = await client.time()
    return int(seconds)
