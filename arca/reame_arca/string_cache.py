"""Copies of the strings that were last used, which spare SQLite a search for each command."""

from collections import defaultdict

from reame_arca.collection import Entry

_MAX_BYTES = 16 << 20
# A larger value would push out many others, and finding it costs little beside sending it.
_MAX_ENTRY_BYTES = 64 << 10
# About what Python spends on an entry beyond its key and its value.
_ENTRY_OVERHEAD_BYTES = 256


class StringCache:
    """It holds nothing that SQLite does not, so it may forget anything at any time.

    Whatever changes or deletes a string's row must `put` or `discard` it here.

    When it is full it starts again empty. Keys in frequent use are back at once, and a hit costs
    one lookup, with no order to keep.
    """

    def __init__(self) -> None:
        # By database number and key. Read them directly, and change them through the methods.
        self.entries: defaultdict[int, dict[bytes, Entry]] = defaultdict(dict)
        self._used_bytes = 0

    def put(self, db: int, key: bytes, entry: Entry) -> None:
        entries = self.entries[db]
        old = entries.get(key)
        entries[key] = entry
        self._used_bytes += len(entry.value) - len(old.value) if old else _size_bytes(key, entry)
        if len(key) + len(entry.value) > _MAX_ENTRY_BYTES:
            self.discard(db, key)
        elif self._used_bytes > _MAX_BYTES:
            self.clear()

    def discard(self, db: int, key: bytes) -> None:
        if entry := self.entries[db].pop(key, None):
            self._used_bytes -= _size_bytes(key, entry)

    def clear(self) -> None:
        for entries in self.entries.values():
            entries.clear()
        self._used_bytes = 0


def _size_bytes(key: bytes, entry: Entry) -> int:
    return len(key) + len(entry.value) + _ENTRY_OVERHEAD_BYTES
