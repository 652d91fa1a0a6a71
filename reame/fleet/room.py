"""What the roles do when ARCA, or the Redis in its place, is full."""

import asyncio
import contextlib

import structlog
from redis.asyncio import Redis

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import ROOM_PROBE_KEY

log = structlog.get_logger()

FULL_ADVICE = (
    "Delete idle sessions with `reame sessions`, or old files through /v1/files, raise "
    "arca.max_size_mb (on Redis, maxmemory), or make room on its disk."
)
_PROBE_INTERVAL_S = 1.0
_DESPITE_LIMIT = "#!lua flags=allow-oom\nreturn redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"


async def is_full(arca: ArcaLink) -> bool:
    """Asks with a write that never takes effect, since its key never exists."""
    with contextlib.suppress(ArcaUnavailableError):
        async with arca.use(background=True) as client:
            await client.set(ROOM_PROBE_KEY, b"", xx=True)
    return arca.full


async def watch_room(arca: ArcaLink) -> None:
    """Keeps `arca.full` up to date while nothing else is written, and logs when it changes."""
    was_full = False
    while True:
        if (full := await is_full(arca)) and not was_full:
            message = f"ARCA is full: answers go on, but nothing is stored. {FULL_ADVICE}"
            log.warning(message, address=arca.address)
        elif was_full and not full and arca.healthy:
            log.info("ARCA has room again", address=arca.address)
        was_full = full or (was_full and not arca.healthy)
        await asyncio.sleep(_PROBE_INTERVAL_S)


async def write_despite_limit(client: Redis, command: str, key: str, *values: str | bytes) -> None:
    """For the few small keys that a fleet cannot do without. It needs Redis 7 or Valkey.

    ARCA has no scripts, and needs none: it never refuses those keys.
    """
    await client.eval(_DESPITE_LIMIT, 1, key, command, *values)
