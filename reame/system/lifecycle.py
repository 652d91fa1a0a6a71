"""How a service runs, and how it is told to stop."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any

import uvloop


class Shutdown:
    """The first request to stop lets running work finish. A second one abandons it."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.forced = asyncio.Event()

    def request(self) -> None:
        (self.forced if self.requested.is_set() else self.requested).set()

    def force(self) -> None:
        self.requested.set()
        self.forced.set()


class Occupancy:
    """Counts the running requests, so that a shutdown can wait for them."""

    def __init__(self) -> None:
        self.count = 0
        self._empty = asyncio.Event()
        self._empty.set()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.count += 1
        self._empty.clear()
        try:
            yield
        finally:
            self.count -= 1
            if self.count == 0:
                self._empty.set()

    async def emptied(self) -> None:
        await self._empty.wait()

    async def drained(self, shutdown: Shutdown) -> None:
        await first_of(self.emptied(), shutdown.forced.wait())


def run_service(main: Callable[[Shutdown], Awaitable[None]]) -> None:
    """Runs `main` on uvloop, with SIGINT and SIGTERM as its requests to stop."""

    async def run() -> None:
        shutdown = Shutdown()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, shutdown.request)
        await main(shutdown)

    uvloop.run(run())


async def first_of(*awaitables: Awaitable[object]) -> None:
    """Waits for one of them, raises what it raised, and cancels the others."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@contextlib.asynccontextmanager
async def background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Runs `work` for the length of the block. If it fails, the block ends with its exception."""
    try:
        async with asyncio.TaskGroup() as group:
            task = group.create_task(work)
            yield
            task.cancel()
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
        raise first from first.__cause__
