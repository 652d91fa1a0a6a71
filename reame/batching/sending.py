"""Keeps enough of a batch's requests out to fill every worker."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

_Request = TypeVar("_Request")
_Reply = TypeVar("_Reply")

# With more than fill the batch, a worker has the next row at hand when one ends.
_OVERBOOKING = 1.5
# Workers may come and go, so their room is asked for at least this often.
FLEET_POLL_S = 5.0


async def send_all(
    queue: Iterator[_Request],
    send: Callable[[_Request], Coroutine[Any, Any, _Reply]],
    record: Callable[[_Request, _Reply], Awaitable[None]],
    parallel: Callable[[], Awaitable[int]],
) -> None:
    """`parallel` says how many requests fill every worker's batch. An exception ends them all."""
    out: dict[asyncio.Task[_Reply], _Request] = {}
    try:
        while True:
            room = max(0, math.ceil(await parallel() * _OVERBOOKING) - len(out))
            for request in itertools.islice(queue, room):
                out[asyncio.create_task(send(request))] = request
            if not out:
                return
            done, _ = await asyncio.wait(
                out, timeout=FLEET_POLL_S, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                await record(out.pop(task), task.result())
    finally:
        for task in out:
            task.cancel()
        await asyncio.gather(*out, return_exceptions=True)
