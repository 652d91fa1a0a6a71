"""One numbered database: its keys, with their types and expiry, over SQLite."""

from collections.abc import Iterator

from reame_arca.collection import Collection, Entry, Execute, Type, remove_key
from reame_arca.database import Database
from reame_arca.memory import FIRST_ID, PREFIXES, Memory
from reame_arca.recency import Recency
from reame_arca.replies import CommandError
from reame_arca.string_cache import StringCache

_WRONG_TYPE = "WRONGTYPE Operation against a key holding the wrong kind of value"
_LIVE = "(expires_ms IS NULL OR expires_ms > ?)"


class Keyspace:
    """Expired keys read as missing. They are deleted by a later write, or in the background."""

    def __init__(
        self, number: int, database: Database, memory: Memory, cache: StringCache, recency: Recency
    ) -> None:
        self.number = number
        self.clock = recency.clock
        self._disk, self._memory = database.execute, memory.execute
        self._cache, self._cached = cache, cache.entries[number]
        self._recency = recency

    def find(self, key: bytes, kind: Type | None = None) -> Entry | None:
        entry = self._cached.get(key) or self._load(key)
        if entry is None or (entry.expires_ms and entry.expires_ms <= self.clock.now_ms):
            return None
        if kind and entry.type != kind:
            raise CommandError(_WRONG_TYPE)
        self._recency.note(key)
        return entry

    def put_string(self, key: bytes, value: bytes, expires_ms: int | None) -> None:
        old = self._cached.get(key) or self._load(key)
        if old and old.type == "string" and old.expires_ms == expires_ms:
            # In place, which changes no index. sqlite3 binds a bytearray faster than bytes.
            update = "UPDATE keys SET value = ? WHERE id = ?"
            self._holder_of(old)(update, (bytearray(value), old.id))
            self._cache.put(self.number, key, Entry(old.id, "string", expires_ms, 0, value))
            self._recency.note(key)
        else:
            self._replace(key, old, "string", value, expires_ms)

    def collection(self, key: bytes, kind: Type) -> Collection:
        """A missing key is an empty collection."""
        entry = self.find(key, kind)
        return Collection(
            self._holder(key), entry, lambda: self._replace(key, self._load(key), kind)
        )

    def expire(self, key: bytes, entry: Entry, expires_ms: int | None) -> None:
        if expires_ms is not None and expires_ms <= self.clock.now_ms:
            self._remove(key, entry)
        else:
            self._cache.discard(self.number, key)
            self._holder_of(entry)(
                "UPDATE keys SET expires_ms = ? WHERE id = ?", (expires_ms, entry.id)
            )

    def delete(self, key: bytes) -> bool:
        """Returns whether the key existed."""
        entry = self._cached.get(key) or self._load(key)
        if entry is None:
            return False
        self._remove(key, entry)
        return entry.expires_ms is None or entry.expires_ms > self.clock.now_ms

    def rename(self, key: bytes, entry: Entry, target: bytes) -> None:
        if (execute := self._holder_of(entry)) is not self._holder(target):
            raise CommandError("ERR only one of these keys is a heartbeat, which is kept in memory")
        self.delete(target)
        self._cache.discard(self.number, key)
        execute("UPDATE keys SET key = ? WHERE id = ?", (target, entry.id))

    def scan(self, after_id: int, count: int) -> list[tuple[int, bytes, Type]]:
        """A key's id never changes, so a scan misses no key that exists throughout it."""
        page: list[tuple[int, bytes, Type]] = []
        for execute in (self._disk, self._memory):
            page += execute(
                f"SELECT id, key, type FROM keys WHERE id > ? AND +db = ? AND {_LIVE}"
                " ORDER BY id LIMIT ?",
                (after_id, self.number, self.clock.now_ms, count - len(page)),
            ).fetchall()
        return page

    def keys(self) -> Iterator[bytes]:
        after_id = 0
        while page := self.scan(after_id, 1000):
            yield from (key for _, key, _ in page)
            after_id = page[-1][0]

    def counts(self) -> tuple[int, int]:
        """How many keys there are, and how many of them will expire."""
        on_disk, in_memory = self._counts(self._disk), self._counts(self._memory)
        return on_disk[0] + in_memory[0], on_disk[1] + in_memory[1]

    def clear(self) -> None:
        self._cache.clear()
        owned = "SELECT id FROM keys WHERE db = ? AND type != 'string'"
        for execute in (self._disk, self._memory):
            execute(f"DELETE FROM members WHERE owner IN ({owned})", (self.number,))
            execute("DELETE FROM keys WHERE db = ?", (self.number,))

    def _holder(self, key: bytes) -> Execute:
        return self._memory if key.startswith(PREFIXES) else self._disk

    def _holder_of(self, entry: Entry) -> Execute:
        return self._memory if entry.id > FIRST_ID else self._disk

    def _counts(self, execute: Execute) -> tuple[int, int]:
        (stored,) = execute("SELECT count(*) FROM keys WHERE db = ?", (self.number,)).fetchone()
        if not stored:
            return 0, 0
        volatile, expired = execute(
            "SELECT count(*), total(expires_ms <= ?) FROM keys INDEXED BY by_expiry"
            " WHERE expires_ms IS NOT NULL AND db = ?",
            (self.clock.now_ms, self.number),
        ).fetchone()
        return stored - int(expired), volatile - int(expired)

    def _load(self, key: bytes) -> Entry | None:
        """Reads a key from SQLite, even if it has expired."""
        row = self._holder(key)(
            "SELECT id, type, expires_ms, size, value FROM keys WHERE db = ? AND key = ?",
            (self.number, bytearray(key)),
        ).fetchone()
        if row is None:
            return None
        entry = Entry(*row)
        if entry.type == "string":
            self._cache.put(self.number, key, entry)
        return entry

    def _remove(self, key: bytes, entry: Entry) -> None:
        self._cache.discard(self.number, key)
        remove_key(self._holder_of(entry), entry.id)

    def _replace(
        self,
        key: bytes,
        old: Entry | None,
        kind: Type,
        value: bytes = b"",
        expires_ms: int | None = None,
    ) -> Entry:
        if old:
            self._remove(key, old)
        key_id = self._holder(key)(
            "INSERT INTO keys (id, db, key, type, expires_ms, used_us, value)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (old and old.id, self.number, key, kind, expires_ms, self.clock.now_us, value),
        ).lastrowid
        assert key_id is not None
        return Entry(key_id, kind, expires_ms, 0, value)
