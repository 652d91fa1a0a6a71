"""A stored key, and the members of one that is not a string."""

from collections.abc import Callable
from sqlite3 import Cursor
from typing import Literal, final

from msgspec import Struct

Type = Literal["string", "hash", "set", "list", "zset", "stream"]
# Runs a statement on the database that holds a key.
Execute = Callable[..., Cursor]


@final
class Entry(Struct, frozen=True, gc=False):
    id: int
    type: Type
    expires_ms: int | None
    # A collection's member count.
    size: int
    # A string's bytes, or a stream's last id.
    value: bytes


def remove_key(execute: Execute, key_id: int) -> None:
    execute("DELETE FROM members WHERE owner = ?", (key_id,))
    execute("DELETE FROM keys WHERE id = ?", (key_id,))


class Collection:
    """An ordered map of bytes to bytes under one key. Every type but string is built on it.

    The key is made by the first `put`, and goes with the last member unless it is a stream.
    """

    def __init__(self, execute: Execute, entry: Entry | None, create: Callable[[], Entry]) -> None:
        self._execute = execute
        self._create = create
        self.entry = entry
        self.size = entry.size if entry else 0

    @property
    def _id(self) -> int | None:
        return self.entry and self.entry.id

    def get(self, field: bytes) -> bytes | None:
        row = self._execute(
            "SELECT value FROM members WHERE owner = ? AND field = ?", (self._id, field)
        ).fetchone()
        return row and row[0]  # type: ignore[no-any-return]

    def items(
        self,
        first: bytes = b"",
        last: bytes | None = None,
        *,
        reverse: bool = False,
        skip: int = 0,
        limit: int | None = None,
        containing: bytes | None = None,
    ) -> list[tuple[bytes, bytes]]:
        """Members from `first` to `last`, both included, in the order of their bytes."""
        conditions = {"owner = ?": self._id, "field >= ?": first}
        if last is not None:
            conditions["field <= ?"] = last
        if containing is not None:
            conditions["instr(value, ?)"] = containing
        return self._execute(
            f"SELECT field, value FROM members WHERE {' AND '.join(conditions)}"
            f" ORDER BY field {'DESC' if reverse else 'ASC'} LIMIT ? OFFSET ?",
            (*conditions.values(), -1 if limit is None else limit, skip),
        ).fetchall()

    def fields(self) -> list[bytes]:
        rows = self._execute("SELECT field FROM members WHERE owner = ?", (self._id,))
        return [field for (field,) in rows]

    def put(self, field: bytes, value: bytes = b"") -> bool:
        """Returns whether the field is new."""
        self.entry = self.entry or self._create()
        row = (value, self._id, field)
        if self._execute(
            "UPDATE members SET value = ? WHERE owner = ? AND field = ?", row
        ).rowcount:
            return False
        self._execute("INSERT INTO members (value, owner, field) VALUES (?, ?, ?)", row)
        self._resize(1)
        return True

    def remove(self, first: bytes, last: bytes | None = None) -> int:
        """Removes one field, or a range with both ends. Returns how many there were."""
        removed = self._execute(
            "DELETE FROM members WHERE owner = ? AND field BETWEEN ? AND ?",
            (self._id, first, first if last is None else last),
        ).rowcount
        if removed:
            self._resize(-removed)
        return removed

    def set_value(self, value: bytes) -> None:
        self._execute("UPDATE keys SET value = ? WHERE id = ?", (value, self._id))

    def _resize(self, change: int) -> None:
        assert self.entry
        self.size += change
        if self.size or self.entry.type == "stream":
            self._execute("UPDATE keys SET size = ? WHERE id = ?", (self.size, self.entry.id))
        else:
            remove_key(self._execute, self.entry.id)
            self.entry = None
