"""The stage that runs identical requests once: later ones join the first, from its start."""

import asyncio
import contextlib
from collections.abc import Callable

from reame.protocol.events import Finished
from reame.protocol.jobs import is_background
from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.answer_store import all_cached
from reame_gateway.pipeline.request import Request, Started, Update, Updates
from reame_gateway.pipeline.stage import Handler


class SingleFlight:
    def __init__(self, digest_of: Callable[[Request], bytes], counters: GatewayCounters) -> None:
        self._digest_of = digest_of
        self._counters = counters
        self._flights: dict[tuple[str, bytes, bool], _Flight] = {}

    def __call__(self, request: Request, rest: Handler) -> Updates:
        return self._share(request, rest) if request.cacheable else rest(request)

    async def drain(self) -> None:
        """Waits until the answers that are complete have been stored."""
        await asyncio.gather(*(f.task for f in self._flights.values()), return_exceptions=True)

    async def _share(self, request: Request, rest: Handler) -> Updates:
        # A live request must not wait for one that runs in the background.
        key = (request.model, self._digest_of(request), is_background(request.job))

        def forget(flight: _Flight) -> None:
            if self._flights.get(key) is flight:
                del self._flights[key]

        if joined := key in self._flights:
            self._counters.exact_joins += 1
        else:
            self._flights[key] = _Flight(rest(request), forget)
        async with contextlib.aclosing(self._flights[key].follow()) as updates:
            async for update in updates:
                yield _as_reused(update) if joined else update


class _Flight:
    """Reads the updates in a task of its own, so that no one client's leaving ends them."""

    def __init__(self, source: Updates, forget: Callable[["_Flight"], None]) -> None:
        self._updates: list[Update] = []
        self._error: Exception | None = None
        self._changed = asyncio.Event()
        self._followers = 0
        self._forget = forget
        self.task = asyncio.create_task(self._run(source))

    async def follow(self) -> Updates:
        self._followers += 1
        sent = 0
        try:
            while not (self._complete and sent == len(self._updates)):
                if sent < len(self._updates):
                    sent += 1
                    yield self._updates[sent - 1]
                elif self._error:
                    raise self._error
                else:
                    await self._changed.wait()
        finally:
            self._followers -= 1
            # A complete flight runs on, so that the caches store its answer while no client
            # waits for that. It may be joined until they have.
            if not self._followers and not self._complete:
                self._forget(self)
                self.task.cancel()

    @property
    def _complete(self) -> bool:
        return bool(self._updates) and isinstance(self._updates[-1], Finished)

    async def _run(self, source: Updates) -> None:
        try:
            async with contextlib.aclosing(source):
                async for update in source:
                    self._updates.append(update)
                    self._wake_followers()
        except Exception as error:
            self._error = error
            self._wake_followers()
        finally:
            self._forget(self)

    def _wake_followers(self) -> None:
        self._changed.set()
        self._changed.clear()


def _as_reused(update: Update) -> Update:
    match update:
        case Started(cache="miss"):
            return update._replace(cache="hit")
        case Finished():
            return all_cached(update)
        case _:
            return update
