"""What the gateway's and the worker's HTTP servers do alike."""

import contextlib
import hmac
import socket
import unicodedata
from collections.abc import AsyncIterator

from aiohttp import web


def carries_bearer(request: web.Request, secret: str) -> bool:
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and is_secret(offered, secret)


def is_secret(offered: str, secret: str) -> bool:
    """Clients write a header in UTF-8, as curl does, or in Latin-1, as Python and Node do."""
    as_latin_1 = offered.encode(errors="surrogateescape").decode("latin-1")
    readings = (_normal(each.strip(" \t")) for each in (offered, as_latin_1))
    return any(hmac.compare_digest(reading, _normal(secret)) for reading in readings)


def _normal(secret: str) -> bytes:
    """An accented letter may be one code point or two, depending on where it was typed."""
    return unicodedata.normalize("NFC", secret).encode(errors="surrogateescape")


@contextlib.asynccontextmanager
async def serving(app: web.Application, listener: socket.socket) -> AsyncIterator[web.BaseSite]:
    """Serves for the length of the block, then cancels whatever requests are left."""
    # Without handler_cancellation, aiohttp lets a handler run on after its client has left.
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        site = web.SockSite(runner, listener, backlog=1024)
        await site.start()
        yield site
    finally:
        await runner.cleanup()
