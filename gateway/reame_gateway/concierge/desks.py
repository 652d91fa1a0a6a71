"""The concierges that this gateway has open, kept in step with ARCA."""

import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from reame.arca_link import ArcaUnavailableError
from reame.errors import Problem, RequestError, bad_request
from reame_gateway.concierge.helpers import Helpers
from reame_gateway.concierge.store import Sheet, Store

if TYPE_CHECKING:
    from reame_gateway.concierge.desk import Desk

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_OPEN_DESKS = 64


class Desks:
    def __init__(self, store: Store, helpers: Helpers) -> None:
        self.store = store
        self._helpers = helpers
        self._open: dict[str, Desk] = {}
        self._opening = asyncio.Lock()

    async def find(self, name: str) -> "Desk | None":
        """While ARCA is down, a desk that is open goes on with the facts that it has."""
        if not _NAME.fullmatch(name):
            return None
        try:
            revision = await self.store.revision(name)
        except ArcaUnavailableError:
            return self._open.get(name) or await self._reopen(name, None)
        if revision is None:
            self._close(name)
            return None
        desk = self._open.get(name)
        return desk if desk and desk.revision == revision else await self._reopen(name, revision)

    async def get(self, name: str) -> "Desk":
        if desk := await self.find(name):
            return desk
        raise _not_found(name)

    async def put(self, name: str, facts: Sequence[str], origins: Sequence[str] | None) -> "Desk":
        """Without `origins`, it keeps those that it had."""
        if not _NAME.fullmatch(name):
            raise bad_request("A name has up to 64 letters, digits, dots and dashes.", "name")
        if origins is None:
            earlier = await self.store.read(name)
            origins = earlier[1].origins if earlier else ()
        await self.store.write(name, Sheet(tuple(facts), tuple(map(normal_origin, origins))))
        return await self.get(name)

    async def delete(self, name: str) -> None:
        if not (_NAME.fullmatch(name) and await self.store.delete(name)):
            raise _not_found(name)
        self._close(name)

    def close(self) -> None:
        for name in list(self._open):
            self._close(name)

    async def _reopen(self, name: str, revision: bytes | None) -> "Desk | None":
        # NumPy and the word lists are loaded only by a gateway that has a concierge.
        from reame_gateway.concierge.desk import Desk

        async with self._opening:
            if name in self._open and self._open[name].revision == revision:
                return self._open[name]
            if not (stored := await self.store.read(name)):
                return None
            desk = await asyncio.to_thread(Desk, *stored, self._helpers)
            self._close(name)
            self._open[name] = desk
            if len(self._open) > _OPEN_DESKS:
                self._close(next(iter(self._open)))
            return desk

    def _close(self, name: str) -> None:
        if desk := self._open.pop(name, None):
            desk.close()


def normal_origin(origin: str) -> str:
    """As a browser sends it."""
    try:
        parts = urlsplit(origin.strip().lower())
        default_port = {"http": 80, "https": 443}[parts.scheme]
        if parts.hostname and "*" not in origin and not parts.username and parts.path in ("", "/"):
            host = parts.netloc.removesuffix(f":{default_port}")
            return f"{parts.scheme}://{host.encode('idna').decode()}"
    except (ValueError, KeyError):
        pass
    message = f"{origin[:100]!r} is not an origin: write it as https://shop.example, with no path."
    raise bad_request(message, "origins")


def _not_found(name: str) -> RequestError:
    message = f"There is no concierge {name[:64]!r}: make it with PUT /v1/concierge/NAME."
    return RequestError(Problem(404, "concierge_not_found", message))
