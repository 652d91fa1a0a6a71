"""Each concierge's facts, and the questions that it could not answer, in ARCA."""

import contextlib
import hashlib
import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import concierge_key, unanswered_key
from reame_gateway.user_data import user_data

_FORMAT_VERSION = 1
_KEPT_QUESTIONS = 1000


class Sheet(Struct, frozen=True):
    facts: tuple[str, ...]
    # The sites whose pages may ask it without a key.
    origins: tuple[str, ...] = ()
    version: int = _FORMAT_VERSION


class Unanswered(Struct):
    question: str
    last_asked: int
    count: int = 1
    version: int = _FORMAT_VERSION


class Store:
    """A concierge is one hash. Its short revision tells a gateway whether to read it again."""

    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def write(self, name: str, sheet: Sheet) -> None:
        data = msgspec.json.encode(sheet)
        revision = hashlib.sha256(data).hexdigest().encode()
        async with user_data(self._arca) as client:
            await client.hset(concierge_key(name), mapping={"revision": revision, "sheet": data})

    async def revision(self, name: str) -> bytes | None:
        """Raises ArcaUnavailableError, and quickly."""
        async with self._arca.use() as client:
            revision = await client.hget(concierge_key(name), "revision")
        return revision if isinstance(revision, bytes) else None

    async def read(self, name: str) -> tuple[bytes, Sheet] | None:
        async with user_data(self._arca) as client:
            revision, data = await client.hmget(concierge_key(name), ["revision", "sheet"])
        if not isinstance(revision, bytes) or data is None:
            return None
        with contextlib.suppress(ValueError):
            if (sheet := msgspec.json.decode(data, type=Sheet)).version == _FORMAT_VERSION:
                return revision, sheet
        message = "These facts are damaged, or were written by a newer Reame."
        raise RequestError(Problem(409, "concierge_unreadable", message))

    async def delete(self, name: str) -> bool:
        async with user_data(self._arca) as client:
            existed = await client.delete(concierge_key(name))
            await client.delete(unanswered_key(name))
        return bool(existed)

    async def note_unanswered(self, name: str, question: str) -> None:
        key, entry = (
            unanswered_key(name),
            msgspec.json.encode(Unanswered(question, int(time.time()))),
        )
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                pipe.lpush(key, entry)
                pipe.ltrim(key, 0, _KEPT_QUESTIONS - 1)
                pipe.exists(concierge_key(name))
                if not (await pipe.execute())[-1]:  # It was deleted while it thought.
                    await client.delete(key)

    async def unanswered(self, name: str) -> Sequence[Unanswered]:
        """The most often asked first, and then the latest."""
        async with user_data(self._arca) as client:
            stored = await client.lrange(unanswered_key(name), 0, -1)
        merged: dict[str, Unanswered] = {}
        for data in stored:
            with contextlib.suppress(ValueError):
                entry = msgspec.json.decode(data, type=Unanswered)
                first = merged.setdefault(entry.question.casefold().strip(" ?"), entry)
                first.count += first is not entry
        return sorted(merged.values(), key=lambda entry: -entry.count)
