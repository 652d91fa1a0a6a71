"""Tasks in ARCA, in version 1 of their format. They are users' data, and are never evicted.

A task is one list that only grows: its definitions and examples, in the order in which they came.
So each change is one command on one key, which is atomic on a Cluster too, and a gateway keeps up
by reading the records that it has not seen.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import task_key, task_rows_key
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.examples import Example, Input
from reame_gateway.user_data import user_data

_FORMAT_VERSION = 1
_RECORDS_PER_READ = 2000
# No task has an empty name.
_NAMES_KEY = task_key("")

# The rows that a task keeps besides its examples, and how many of the latest.
RowList = Literal["unsure", "spot-checks"]
_KEPT_ROWS: dict[RowList, int] = {"unsure": 2000, "spot-checks": 200}


class _Definition(Struct, tag="definition"):
    version: int
    schema: dict[str, Any]
    instructions: str
    precision: float
    model: str | None
    thinking: bool | None = None


class _Example(Struct, tag="example"):
    input: str | dict[str, str | int | float | bool | None]
    values: dict[str, Any]
    author: Literal["person", "model"]


class _Mark(Struct, tag="mark"):
    """Ends every write. It is random, and so tells this list from a new one of the same name."""

    id: str


class AnsweredRow(Struct, frozen=True):
    """A row that the task answered by itself, kept for a person or a bigger model to look at."""

    input: Input
    values: dict[str, Any]
    confidence: float
    version: int = _FORMAT_VERSION


class Position(NamedTuple):
    """How far a gateway has read: the number of records, and the last of them."""

    length: int = 0
    last: bytes | str = b""


class Changes(NamedTuple):
    records: list[Definition | Example]
    position: Position
    # Whether the records are the whole list, and replace all that was read before.
    from_start: bool


_decode = msgspec.json.Decoder(_Definition | _Example | _Mark).decode
_decode_row = msgspec.json.Decoder(AnsweredRow).decode


class UnreadableTaskError(RequestError):
    def __init__(self) -> None:
        message = "This task is damaged, or was written by a newer Reame."
        super().__init__(Problem(409, "task_unreadable", message))


def task_not_found(name: str) -> RequestError:
    message = f"There is no task {name[:64]!r}: make it with PUT /v1/tasks/NAME."
    return RequestError(Problem(404, "task_not_found", message))


class TaskStore:
    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca
        self._keeping: set[asyncio.Task[None]] = set()

    async def define(self, name: str, definition: Definition) -> None:
        record = _Definition(
            _FORMAT_VERSION,
            definition.schema,
            definition.instructions,
            definition.precision,
            definition.model,
            definition.thinking,
        )
        async with user_data(self._arca) as client:
            # The name goes first: a name without a list is ignored, but the reverse would be lost.
            await client.sadd(_NAMES_KEY, name)
            await client.rpush(task_key(name), *_written([record]))

    async def add(self, name: str, examples: Sequence[Example]) -> bool:
        """False if there is no such task, since it may just have been deleted."""
        records = [_Example(each.input, dict(each.values), each.author) for each in examples]
        async with user_data(self._arca) as client:
            return bool(await client.rpushx(task_key(name), *_written(records)))

    async def is_current(self, name: str, position: Position) -> bool:
        """Whether nothing has changed. Raises ArcaUnavailableError, and does so quickly."""
        async with self._arca.use() as client:
            tail = await client.lrange(task_key(name), position.length - 1, position.length)
        return list(tail) == [position.last]

    async def read(self, name: str, since: Position) -> Changes | None:
        """None if there is no such task."""
        stored = await self._read_from(name, max(0, since.length - 1))
        if since.length and stored[:1] != [since.last]:
            return await self.read(name, Position())
        if not stored:
            return None
        new = stored[1:] if since.length else stored
        try:
            records = list(filter(None, map(_read_record, new)))
        except ValueError:
            raise UnreadableTaskError from None
        return Changes(records, Position(since.length + len(new), stored[-1]), not since.length)

    async def names(self) -> list[str]:
        async with user_data(self._arca) as client:
            members = await client.smembers(_NAMES_KEY)
        return sorted(each.decode() if isinstance(each, bytes) else each for each in members)

    async def delete(self, name: str) -> bool:
        async with user_data(self._arca) as client:
            existed = await client.delete(task_key(name))
            for kind in _KEPT_ROWS:
                await client.delete(_rows_key(kind, name))
            await client.srem(_NAMES_KEY, name)
        return bool(existed)

    def keep_rows(self, name: str, kind: RowList, rows: Sequence[AnsweredRow]) -> None:
        """No reply waits for this. If ARCA cannot take them, they are only missing from review."""
        if rows:
            self._keeping.add(writing := asyncio.create_task(self._keep(name, kind, rows)))
            writing.add_done_callback(self._keeping.discard)

    async def drain(self) -> None:
        """Waits for the rows that are on their way to ARCA."""
        if self._keeping:
            await asyncio.wait(self._keeping)

    async def _keep(self, name: str, kind: RowList, rows: Sequence[AnsweredRow]) -> None:
        key, kept = _rows_key(kind, name), _KEPT_ROWS[kind]
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                pipe.lpush(key, *map(msgspec.json.encode, rows[-kept:]))
                pipe.ltrim(key, 0, kept - 1)
                pipe.exists(task_key(name))
                if not (await pipe.execute())[-1]:  # The task was deleted while it ran.
                    await client.delete(key)

    async def rows(self, name: str, kind: RowList) -> list[AnsweredRow]:
        """The latest first."""
        await self.drain()
        async with user_data(self._arca) as client:
            stored = await client.lrange(_rows_key(kind, name), 0, -1)
        rows = []
        for data in stored:
            with contextlib.suppress(ValueError):
                rows.append(_decode_row(data))
        return [row for row in rows if row.version == _FORMAT_VERSION]

    async def _read_from(self, name: str, start: int) -> list[bytes | str]:
        """In pages, so that a large task holds up none of ARCA's other clients."""
        stored: list[bytes | str] = []
        while True:
            first = start + len(stored)
            async with user_data(self._arca) as client:
                page = await client.lrange(task_key(name), first, first + _RECORDS_PER_READ - 1)
            stored += page
            if len(page) < _RECORDS_PER_READ:
                return stored


def _rows_key(kind: RowList, name: str) -> str:
    return task_rows_key(f"{kind}:{name}")


def _written(records: Sequence[_Definition | _Example]) -> list[str]:
    marked = [*records, _Mark(secrets.token_hex(8))]
    return [msgspec.json.encode(record).decode() for record in marked]


def _read_record(data: bytes | str) -> Definition | Example | None:
    match record := _decode(data):
        case _Definition() if record.version != _FORMAT_VERSION:
            raise ValueError("another format")
        case _Definition():
            return Definition(
                record.schema, record.instructions, record.precision, record.model, record.thinking
            )
        case _Example():
            return Example(record.input, record.values, record.author)
    return None
