"""The concierges that this gateway has open, kept in step with ARCA."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from reame.errors import Problem, RequestError, bad_request
from reame.fleet.arca_link import ArcaUnavailableError
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.sheet import Sheet
from reame_gateway.concierge.store import Store
from reame_gateway.lazy_imports import preload
from reame_gateway.names import NAME, check_name

if TYPE_CHECKING:
    from reame_gateway.concierge.concierge import Concierge

_OPEN_CONCIERGES = 64


class Concierges:
    def __init__(self, store: Store, models: Models) -> None:
        self.store = store
        self._models = models
        self._open: dict[str, Concierge] = {}
        # By name and revision. They run one at a time, since each takes a core and much memory.
        self._openings: dict[tuple[str, bytes | None], asyncio.Task[Concierge | None]] = {}
        self._one_at_a_time = asyncio.Lock()
        # Each concierge's revision and origins.
        self._origins: dict[str, tuple[bytes, Sequence[str]]] = {}

    async def origins(self, name: str) -> Sequence[str]:
        """The sites that may ask it. Anyone can cause this call, so it opens nothing."""
        if not NAME.fullmatch(name):
            return ()
        try:
            revision = await self.store.revision(name)
        except ArcaUnavailableError:
            if name in self._open:
                return self._open[name].sheet.origins
            revision = b""
        if revision is None:
            self._origins.pop(name, None)
            return ()
        if name not in self._origins or self._origins[name][0] != revision:
            if not (stored := await self.store.read(name)):
                return ()
            self._origins[name] = stored[0], stored[1].origins
        return self._origins[name][1]

    async def find(self, name: str) -> "Concierge | None":
        """While ARCA is down, a concierge that is open goes on with the facts that it has."""
        if not NAME.fullmatch(name):
            return None
        try:
            revision = await self.store.revision(name)
        except ArcaUnavailableError:
            return self._open.get(name) or await self._await_opening(name, None)
        if revision is None:
            self._close(name)
            return None
        if (concierge := self._open.get(name)) and concierge.revision == revision:
            return concierge
        return await self._await_opening(name, revision)

    async def get(self, name: str) -> "Concierge":
        if concierge := await self.find(name):
            return concierge
        raise _not_found(name)

    async def change(self, name: str, edit: Callable[[Sheet], Sheet]) -> "Concierge":
        """A concierge that does not exist starts from an empty sheet."""
        check_name(name)
        await self.store.change(name, edit)
        return await self.get(name)

    async def delete(self, name: str) -> None:
        if not (NAME.fullmatch(name) and await self.store.delete(name)):
            raise _not_found(name)
        self._close(name)

    def close(self) -> None:
        for opening in self._openings.values():
            opening.cancel()
        for name in list(self._open):
            self._close(name)

    async def _await_opening(self, name: str, revision: bytes | None) -> "Concierge | None":
        key = name, revision
        if key not in self._openings:
            self._openings[key] = asyncio.create_task(self._reopen(name, revision))
            self._openings[key].add_done_callback(lambda _: self._openings.pop(key))
        # Others wait for the same opening, so a visitor who leaves must not cancel it.
        return await asyncio.shield(self._openings[key])

    async def _reopen(self, name: str, revision: bytes | None) -> "Concierge | None":
        # NumPy and SciPy are loaded only by a gateway that has a concierge.
        await preload("reame_gateway.concierge.concierge")
        from reame_gateway.concierge.concierge import Concierge

        async with self._one_at_a_time:
            if name in self._open and self._open[name].revision == revision:
                return self._open[name]
            if not (stored := await self.store.read(name)):
                return None
            concierge = await asyncio.to_thread(Concierge, *stored, self._models)
            self._close(name)
            self._open[name] = concierge
            if len(self._open) > _OPEN_CONCIERGES:
                self._close(next(iter(self._open)))
            return concierge

    def _close(self, name: str) -> None:
        if concierge := self._open.pop(name, None):
            concierge.encoders.close()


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
