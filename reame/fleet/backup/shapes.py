"""The shapes of users' keys, and how each is read in one state while gateways write to it."""

import itertools
from collections.abc import AsyncIterator
from typing import Protocol

from reame.fleet.backup.commands import Command, Commands

# A list's element or a string alone, or a hash's field with its value.
Entry = tuple[bytes, ...]

_ENTRIES_PER_READ = 128


class ChangedError(Exception):
    """What was read so far belongs to a state that is gone."""


class Shape(Protocol):
    # The command that counts a key's entries.
    counter: str

    def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        """Yields entries that the key held at one moment, or raises ChangedError."""

    def adding(self, key: str, entries: list[Entry]) -> Command: ...

    async def holds(self, arca: Commands, key: str, start: int, entries: list[Entry]) -> bool:
        """`start` counts the entries that came before these."""


class String:
    counter = "EXISTS"

    async def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        if (value := await arca.run("GET", key)) is not None:
            yield [(value,)]

    def adding(self, key: str, entries: list[Entry]) -> Command:
        return "SET", key, *entries[0]

    async def holds(self, arca: Commands, key: str, _start: int, entries: list[Entry]) -> bool:
        return [(await arca.run("GET", key),)] == entries


class ShortList:
    """A list of bounded length, which may change at both ends."""

    counter = "LLEN"

    async def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        yield await _elements(arca, key, 0, -1)

    def adding(self, key: str, entries: list[Entry]) -> Command:
        return "RPUSH", key, *itertools.chain(*entries)

    async def holds(self, arca: Commands, key: str, start: int, entries: list[Entry]) -> bool:
        return await _elements(arca, key, start, start + len(entries) - 1) == entries


class Log(ShortList):
    """A list of any length, which changes only at its end. Each write is one command.

    The last record of a write tells it from any other that could take its place. So while that
    record stays, all before it is unchanged, and later writes never make a reader start again.
    """

    async def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        if len(first := await _elements(arca, key, 0, _ENTRIES_PER_READ)) <= _ENTRIES_PER_READ:
            yield first
            return
        length, last = await arca.run_together(("LLEN", key), ("LRANGE", key, -1, -1))
        for start in range(0, length, _ENTRIES_PER_READ):
            count = min(_ENTRIES_PER_READ, length - start)
            if len(entries := await _elements(arca, key, start, start + count - 1)) < count:
                raise ChangedError
            yield entries
        if await arca.run("LRANGE", key, length - 1, length - 1) != last:
            raise ChangedError


class SmallHash:
    counter = "HLEN"

    async def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        yield list((await arca.run("HGETALL", key)).items())

    def adding(self, key: str, entries: list[Entry]) -> Command:
        return "HSET", key, *itertools.chain(*entries)

    async def holds(self, arca: Commands, key: str, _start: int, entries: list[Entry]) -> bool:
        return await _fields(arca, key, [entry[0] for entry in entries]) == entries


class Parts(SmallHash):
    """A hash of any size, whose fields are added and removed, but never rewritten."""

    async def read(self, arca: Commands, key: str) -> AsyncIterator[list[Entry]]:
        fields = await arca.run("HKEYS", key)
        for start in range(0, len(fields), _ENTRIES_PER_READ):
            entries = await _fields(arca, key, fields[start : start + _ENTRIES_PER_READ])
            if any(None in entry for entry in entries):
                raise ChangedError
            yield entries


async def _elements(arca: Commands, key: str, first: int, last: int) -> list[Entry]:
    return [(element,) for element in await arca.run("LRANGE", key, first, last)]


async def _fields(arca: Commands, key: str, fields: list[bytes]) -> list[Entry]:
    return list(zip(fields, await arca.run("HMGET", key, *fields), strict=True))
