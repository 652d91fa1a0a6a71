"""Each concierge's sheet, and the questions that it could not answer, in ARCA."""

import contextlib
import hashlib
import itertools
import time
from collections import Counter
from collections.abc import Callable

import msgspec
from msgspec import Struct
from redis.asyncio.client import Pipeline

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import concierge_key, unanswered_key
from reame_gateway.concierge.sheet import FORMAT_VERSION, Sheet, question_key
from reame_gateway.user_data import user_data

_KEPT_QUESTIONS = 1000


class _Entry(Struct):
    """An asking of a question, unless it records a click or the owner's settling of it."""

    question: str
    last_asked: int
    clicked: str | None = None
    settled: bool = False
    version: int = FORMAT_VERSION


class Unanswered(Struct):
    question: str
    count: int
    last_asked: int
    suggestions: list[str]


class Store:
    """A concierge is one hash. Its short revision tells a gateway whether to read it again."""

    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def change(self, name: str, edit: Callable[[Sheet], Sheet]) -> None:
        """If another change comes between its reading and its writing, it starts again."""

        async def attempt(pipe: Pipeline) -> None:
            stored = await pipe.hget(key, "sheet")
            data = msgspec.json.encode(edit(_decode_sheet(stored) if stored else Sheet()))
            if data == stored:  # So that `reame run --concierge` can restart while ARCA is full.
                return
            pipe.multi()  # type: ignore[no-untyped-call]
            pipe.hset(key, mapping={"revision": hashlib.sha256(data).hexdigest(), "sheet": data})

        key = concierge_key(name)
        async with user_data(self._arca) as client:
            await client.transaction(attempt, key)

    async def revision(self, name: str) -> bytes | None:
        """Raises ArcaUnavailableError, and quickly."""
        async with self._arca.use() as client:
            revision = await client.hget(concierge_key(name), "revision")
        return revision if isinstance(revision, bytes) else None

    async def read(self, name: str) -> tuple[bytes, Sheet] | None:
        async with user_data(self._arca) as client:
            revision, data = await client.hmget(concierge_key(name), ["revision", "sheet"])
        return (revision, _decode_sheet(data)) if isinstance(revision, bytes) and data else None

    async def names(self) -> list[str]:
        async with user_data(self._arca) as client:
            keys = {key async for key in client.scan_iter(concierge_key("*"), 10_000)}
        return sorted(key.decode().removeprefix(concierge_key("")) for key in keys)

    async def delete(self, name: str) -> bool:
        async with user_data(self._arca) as client:
            existed = await client.delete(concierge_key(name))
            await client.delete(unanswered_key(name))
        return bool(existed)

    async def note(
        self, name: str, question: str, *, clicked: str | None = None, settled: bool = False
    ) -> None:
        """Records an unanswered question, a click on one of its nearest lines, or its end."""
        key, entry = unanswered_key(name), _Entry(question, int(time.time()), clicked, settled)
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                pipe.lpush(key, msgspec.json.encode(entry))
                pipe.ltrim(key, 0, _KEPT_QUESTIONS - 1)
                pipe.exists(concierge_key(name))
                if not (await pipe.execute())[-1]:  # It was deleted while it thought.
                    await client.delete(key)

    async def unanswered(self, name: str) -> list[Unanswered]:
        """The most often asked first, and then the latest."""
        async with user_data(self._arca) as client:
            stored = await client.lrange(unanswered_key(name), 0, -1)
        histories: dict[str, list[_Entry]] = {}
        for data in stored:
            with contextlib.suppress(ValueError):
                entry = msgspec.json.decode(data, type=_Entry)
                histories.setdefault(question_key(entry.question), []).append(entry)
        questions = []
        for history in histories.values():
            entries = list(itertools.takewhile(lambda entry: not entry.settled, history))
            clicks = Counter(entry.clicked for entry in entries if entry.clicked)
            if asked := [entry for entry in entries if not entry.clicked]:
                latest, lines = asked[0], [line for line, _ in clicks.most_common()]
                questions.append(Unanswered(latest.question, len(asked), latest.last_asked, lines))
        return sorted(questions, key=lambda question: -question.count)


def _decode_sheet(data: bytes | str) -> Sheet:
    with contextlib.suppress(ValueError):
        if (sheet := msgspec.json.decode(data, type=Sheet)).version == FORMAT_VERSION:
            return sheet.without_struck_text()
    message = "These facts are damaged, or were written by a newer Reame."
    raise RequestError(Problem(409, "concierge_unreadable", message))
