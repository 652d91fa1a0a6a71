"""One numbered database: its keys, with their types and expiry, over SQLite."""

from collections.abc import Iterator

from reame_arca.collection import Collection, Entry, Execute, Type, remove_key
from reame_arca.database import Database
from reame_arca.memory import FIRST_ID, PREFIXES, Memory
from reame_arca.recency import Clock, Recency
from reame_arca.replies import CommandError

_WRONG_TYPE = "WRONGTYPE Operation against a key holding the wrong kind of value"
_LIVE = "(expires_ms IS NULL OR expires_ms > ?)"


class Keyspace:
    """Expired keys read as missing. They are deleted by a later write, or in the background."""

    def __init__(
        self, database: Database, memory: Memory, number: int, clock: Clock, recency: Recency
    ) -> None:
        self.number = number
        self.clock = clock
        self._disk, self._memory = database.execute, memory.execute
        self._note_use = recency.note
        self._select_string = (
            "SELECT CASE type WHEN 'string' THEN value END FROM keys"
            f" WHERE db = {number} AND key = ? AND {_LIVE}"
        )

    def find(self, key: bytes, kind: Type | None = None) -> Entry | None:
        entry = self._stored(key)
        if entry is None or (entry.expires_ms and entry.expires_ms <= self.clock.now_ms):
            return None
        if kind and entry.type != kind:
            raise CommandError(_WRONG_TYPE)
        self._note_use(key)
        return entry

    def string(self, key: bytes) -> bytes | None:
        """A faster `find` for GET, which reads only the value."""
        row = self._holder(key)(self._select_string, (key, self.clock.now_ms)).fetchone()
        if row is None:
            return None
        value: bytes | None = row[0]
        if value is None:
            raise CommandError(_WRONG_TYPE)
        self._note_use(key)
        return value

    def put_string(self, key: bytes, value: bytes, expires_ms: int | None) -> None:
        # Overwriting a string in place is the common case, and changes no index.
        overwritten = self._holder(key)(
            "UPDATE keys SET value = ?"
            " WHERE db = ? AND key = ? AND type = 'string' AND expires_ms IS ?",
            (value, self.number, key, expires_ms),
        ).rowcount
        if overwritten:
            self._note_use(key)
        else:
            self._put(key, "string", value, expires_ms)

    def collection(self, key: bytes, kind: Type) -> Collection:
        """A missing key is an empty collection."""
        return Collection(self._holder(key), self.find(key, kind), lambda: self._put(key, kind))

    def expire(self, entry: Entry, expires_ms: int | None) -> None:
        execute = self._holder_of(entry)
        if expires_ms is not None and expires_ms <= self.clock.now_ms:
            remove_key(execute, entry.id)
        else:
            execute("UPDATE keys SET expires_ms = ? WHERE id = ?", (expires_ms, entry.id))

    def delete(self, key: bytes) -> bool:
        """Returns whether the key existed."""
        entry = self._stored(key)
        if entry is None:
            return False
        remove_key(self._holder(key), entry.id)
        return entry.expires_ms is None or entry.expires_ms > self.clock.now_ms

    def rename(self, entry: Entry, key: bytes) -> None:
        if (execute := self._holder_of(entry)) is not self._holder(key):
            raise CommandError("ERR only one of these keys is a heartbeat, which is kept in memory")
        self.delete(key)
        execute("UPDATE keys SET key = ? WHERE id = ?", (key, entry.id))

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

    def _stored(self, key: bytes) -> Entry | None:
        row = self._holder(key)(
            "SELECT id, type, expires_ms, size, value FROM keys WHERE db = ? AND key = ?",
            (self.number, key),
        ).fetchone()
        return row and tuple.__new__(Entry, row)  # Entry(*row), at a third of the cost.

    def _put(
        self, key: bytes, kind: Type, value: bytes = b"", expires_ms: int | None = None
    ) -> Entry:
        """Replaces whatever the key held."""
        execute = self._holder(key)
        old = execute("SELECT id FROM keys WHERE db = ? AND key = ?", (self.number, key)).fetchone()
        if old:
            remove_key(execute, old[0])
        key_id = execute(
            "INSERT INTO keys (id, db, key, type, expires_ms, used_us, value)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (old and old[0], self.number, key, kind, expires_ms, self.clock.now_us, value),
        ).lastrowid
        assert key_id is not None
        return Entry(key_id, kind, expires_ms, 0, value)
