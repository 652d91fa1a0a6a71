"""Asks a worker for its figures."""

import aiohttp
import msgspec

from reame.protocol.heartbeats import Heartbeat
from reame.protocol.stats import WorkerStats

_TIMEOUT = aiohttp.ClientTimeout(total=2)


async def fetch_stats(http: aiohttp.ClientSession, worker: Heartbeat) -> WorkerStats | None:
    """Returns None if the worker cannot be reached."""
    try:
        async with http.get(
            f"{worker.url}/stats",
            headers=worker.authorization,
            timeout=_TIMEOUT,
            raise_for_status=True,
        ) as response:
            return msgspec.json.decode(await response.read(), type=WorkerStats)
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
        return None
