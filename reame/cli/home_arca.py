"""Runs the home's ARCA inside a command, unless another process already runs it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor

import structlog
import uvloop
from msgspec.structs import replace

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.system.lifecycle import background, first_of
from reame_arca.database import DirectoryHeldError
from reame_arca.service import running_arca

log = structlog.get_logger()

_TAKEOVER_POLL_S = 0.2


@contextlib.asynccontextmanager
async def reaching_arca(config: Config) -> AsyncIterator[ArcaLink]:
    """For commands that work on the stored data whether or not a server is running."""
    async with contextlib.AsyncExitStack() as stack:
        if not config.arca.remote:
            with contextlib.suppress(DirectoryHeldError):
                await stack.enter_async_context(running_arca(config, None))
        arca = await stack.enter_async_context(contextlib.aclosing(ArcaLink.configured(config)))
        await arca.check()
        yield arca


@contextlib.asynccontextmanager
async def hosting_arca(config: Config) -> AsyncIterator[None]:
    """For `reame run`, which also takes ARCA over from another process when that one stops.

    ARCA gets a thread and an event loop of its own, because SQLite's calls block: on the gateway's
    loop, a slow disk would stall every stream. A process would do too, but takes more memory.
    """
    started: Future[None] = Future()
    stop: Future[None] = Future()

    async def host() -> None:
        await first_of(_serve(config, started), asyncio.shield(asyncio.wrap_future(stop)))

    with ThreadPoolExecutor(1, "arca") as thread:
        ended = asyncio.wrap_future(thread.submit(lambda: uvloop.run(host())))

        async def raise_its_failure() -> None:
            await asyncio.shield(ended)

        try:
            async with background(raise_its_failure()):
                await asyncio.shield(asyncio.wrap_future(started))
                yield
        finally:
            stop.set_result(None)
            await asyncio.wait([ended])


async def _serve(config: Config, started: Future[None]) -> None:
    with contextlib.suppress(DirectoryHeldError):
        async with running_arca(config, None):
            started.set_result(None)
            await asyncio.Future()
    started.set_result(None)
    while True:
        await asyncio.sleep(_TAKEOVER_POLL_S)
        with contextlib.suppress(DirectoryHeldError):
            async with running_arca(config, None):
                log.info("took over the home's ARCA")
                await asyncio.Future()


def without_size_limit(config: Config) -> Config:
    """So that an ARCA which a command runs evicts nothing: the server's limit may be higher."""
    return replace(config, arca=replace(config.arca, max_size_mb=0))
