"""All of ARCA's data: its numbered databases, and the expiry and eviction that bound them."""

import itertools

from reame_arca.collection import Execute, remove_key
from reame_arca.database import Database
from reame_arca.keyspace import Keyspace
from reame_arca.memory import PREFIXES, Memory
from reame_arca.recency import Clock, Recency
from reame_arca.string_cache import StringCache

DATABASES = 16
# Expiry and eviction do this much at a time, so that no client waits long for them.
_KEYS_PER_ROUND = 1000


class Store:
    def __init__(self, database: Database, max_bytes: int, eviction: str) -> None:
        self.database = database
        self.memory = Memory()
        self.max_bytes = max_bytes
        self.eviction = eviction
        self.clock = Clock()
        self._recency = Recency(self.clock)
        self._cache = StringCache()
        self.keyspaces = [
            Keyspace(n, database, self.memory, self._cache, self._recency) for n in range(DATABASES)
        ]
        self.expired_keys = self.evicted_keys = 0
        # Whether the data is over the limit, with nothing left to evict.
        self.full = False

    @property
    def changes(self) -> int:
        return self.database.changes + self.memory.changes

    def roll_back(self) -> None:
        """Undoes the writes since the last commit."""
        self._cache.clear()
        self.database.rollback()

    def drop_stored_heartbeats(self) -> None:
        """Reame 0.1 stored the keys that are now kept in memory."""
        execute = self.database.execute
        for number, prefix in itertools.product(range(DATABASES), PREFIXES):
            query = "SELECT id FROM keys WHERE db = ? AND key BETWEEN ? AND ?"
            for (key_id,) in execute(query, (number, prefix, prefix + b"\xff")).fetchall():
                remove_key(execute, key_id)

    def expire_some(self) -> bool:
        """Deletes keys whose time has passed. Returns whether more may be left."""
        return self._expire_some(self.memory.execute) | self._expire_some(self.database.execute)

    def _expire_some(self, execute: Execute) -> bool:
        expired = execute(
            "SELECT db, key, id FROM keys WHERE expires_ms <= ? LIMIT ?",
            (self.clock.now_ms, _KEYS_PER_ROUND),
        ).fetchall()
        for number, key, key_id in expired:
            self._cache.discard(number, key)
            remove_key(execute, key_id)
        self.expired_keys += len(expired)
        return len(expired) == _KEYS_PER_ROUND

    def evict_some(self) -> bool:
        """Evicts the least recently used keys while over the limit. Returns whether it still is."""
        self.full = False
        for _ in range(_KEYS_PER_ROUND):
            if not self.max_bytes or self.database.used_bytes <= self.max_bytes:
                return False
            oldest = self._oldest()
            if oldest is None:
                self.full = True
                return False
            stored_us, key_id, number, key = oldest
            if (used_us := self._recency.last_use_us(key)) > stored_us:
                self.database.execute("UPDATE keys SET used_us = ? WHERE id = ?", (used_us, key_id))
            else:
                self._cache.discard(number, key)
                remove_key(self.database.execute, key_id)
                self.evicted_keys += 1
        return True

    def _oldest(self) -> tuple[int, int, int, bytes] | None:
        heads = [
            self.database.execute(
                "SELECT used_us, id, db, key FROM keys WHERE (expires_ms IS NULL) = ?"
                " ORDER BY used_us LIMIT 1",
                (permanent,),
            ).fetchone()
            for permanent in ((False, True) if self.eviction == "allkeys-lru" else (False,))
        ]
        return min(filter(None, heads), default=None)
