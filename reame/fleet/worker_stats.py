"""Asks a worker for its figures."""

import asyncio
from collections.abc import Iterable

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


async def any_answers(http: aiohttp.ClientSession, workers: Iterable[Heartbeat]) -> bool:
    """Returns as soon as one does, so that a worker that hangs delays nothing."""
    questions = [asyncio.create_task(fetch_stats(http, worker)) for worker in workers]
    try:
        for answer in asyncio.as_completed(questions):
            if await answer:
                return True
        return False
    finally:
        for question in questions:
            question.cancel()
