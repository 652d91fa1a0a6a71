"""Writes an answer's updates to a client as they come, in any dialect's format."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web

from reame.errors import Problem, RequestError
from reame.protocol.events import Finished, Text
from reame.system.lifecycle import background
from reame_gateway.api.dialect import StreamFormat
from reame_gateway.pipeline.request import Update

# Proxies and Node drop a stream that stays silent.
_QUIET_S = 2.5


async def relay(
    updates: AsyncIterator[Update], response: web.StreamResponse, stream: StreamFormat
) -> Finished | Problem:
    """Returns how the answer ended."""
    is_quiet = False

    async def keep_alive() -> None:
        nonlocal is_quiet
        while True:
            is_quiet = True
            await asyncio.sleep(_QUIET_S)
            if is_quiet:
                await response.write(stream.keepalive())

    try:
        async with background(keep_alive()):
            while not isinstance(update := await anext(updates), Finished):
                if isinstance(update, Text):
                    is_quiet = False
                    await response.write(stream.text(update))
    except RequestError as error:
        await response.write(stream.failure(error.problem))
        return error.problem
    await response.write(stream.closing(update))
    return update
