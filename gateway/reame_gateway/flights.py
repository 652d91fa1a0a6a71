"""Runs identical requests once: later ones join the first, and hear it from the start."""

import asyncio
import contextlib
from collections.abc import Callable, Hashable

from reame.messages import Finished
from reame_gateway.updates import Source, Update


class _Flight:
    def __init__(self, source: Source, forget: Callable[["_Flight"], None]) -> None:
        self._updates: list[Update] = []
        self._error: Exception | None = None
        self._news = asyncio.Event()
        self._listeners = 0
        self._forget = forget
        self.task = asyncio.create_task(self._run(source))

    async def follow(self) -> Source:
        self._listeners += 1
        heard = 0
        try:
            while not (self._complete and heard == len(self._updates)):
                if heard < len(self._updates):
                    heard += 1
                    yield self._updates[heard - 1]
                elif self._error:
                    raise self._error
                else:
                    await self._news.wait()
        finally:
            self._listeners -= 1
            # A complete flight runs on, to store its answer, and may be joined until it has.
            if not self._listeners and not self._complete:
                self._forget(self)
                self.task.cancel()

    @property
    def _complete(self) -> bool:
        return bool(self._updates) and isinstance(self._updates[-1], Finished)

    async def _run(self, source: Source) -> None:
        try:
            async with contextlib.aclosing(source):
                async for update in source:
                    self._updates.append(update)
                    self._announce()
        except Exception as error:
            self._error = error
            self._announce()
        finally:
            self._forget(self)

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()


class Flights:
    def __init__(self) -> None:
        self._flights: dict[Hashable, _Flight] = {}

    def share(self, key: Hashable, start: Callable[[], Source]) -> tuple[Source, bool]:
        """Returns the updates, to be read at once, and whether they were already under way."""

        def forget(flight: _Flight) -> None:
            if self._flights.get(key) is flight:
                del self._flights[key]

        joined = key in self._flights
        if not joined:
            self._flights[key] = _Flight(start(), forget)
        return self._flights[key].follow(), joined

    async def landed(self) -> None:
        """Waits until the answers that are complete have been stored."""
        await asyncio.gather(*(f.task for f in self._flights.values()), return_exceptions=True)
