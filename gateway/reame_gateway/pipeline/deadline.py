"""The stage that ends a request which takes longer than `server.timeout_seconds`."""

import asyncio
import contextlib

from reame.errors import timed_out
from reame.protocol.jobs import Generate
from reame_gateway.pipeline.request import Request, Update, Updates
from reame_gateway.pipeline.stage import Handler


class Deadline:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s

    def __call__(self, request: Request, rest: Handler) -> Updates:
        # An answer in the background waits for as long as there are live requests.
        may_wait = isinstance(request.job, Generate) and request.job.background
        return rest(request) if may_wait else self._in_time(request, rest)

    async def _in_time(self, request: Request, rest: Handler) -> Updates:
        deadline = min(request.deadline, asyncio.get_running_loop().time() + self._timeout_s)
        async with contextlib.aclosing(rest(request.but(deadline=deadline))) as updates:
            while update := await self._next(updates, deadline):
                yield update

    async def _next(self, updates: Updates, deadline: float) -> Update | None:
        """A timeout must not span a `yield`, where it would cancel the reader's own code."""
        try:
            async with asyncio.timeout_at(deadline):
                return await anext(updates, None)
        except TimeoutError:
            raise timed_out(self._timeout_s) from None
