"""The keys that list all the items of a kind. A backup holds each item's own entry in them."""

import time
from dataclasses import dataclass

from reame.fleet.backup.commands import Commands
from reame.fleet.backup.shapes import Entry


@dataclass(frozen=True)
class Index:
    """A set of names."""

    key: str

    async def find(self, arca: Commands, name: str) -> Entry | None:
        return () if await arca.run("SISMEMBER", self.key, name) else None

    async def add(self, arca: Commands, name: str, entry: Entry) -> None:
        await arca.run("SADD", self.key, name, *entry)


class DescribingIndex(Index):
    """A hash of each name's description."""

    async def find(self, arca: Commands, name: str) -> Entry | None:
        description = await arca.run("HGET", self.key, name)
        return None if description is None else (description,)

    async def add(self, arca: Commands, name: str, entry: Entry) -> None:
        await arca.run("HSETNX", self.key, name, *entry)


class ExpiryIndex(Index):
    """A sorted set, scored by the Unix time at which each item is to be deleted."""

    async def find(self, arca: Commands, name: str) -> Entry | None:
        expires_at = await arca.run("ZSCORE", self.key, name)
        return None if expires_at is None else (b"%d" % expires_at,)

    async def add(self, arca: Commands, name: str, entry: Entry) -> None:
        await arca.run("ZADD", self.key, *entry, name)

    @staticmethod
    def has_expired(entry: Entry) -> bool:
        return int(entry[0]) <= time.time()
