"""The keys that ARCA keeps in memory only: heartbeats, and the rosters that list them.

They are rewritten every second, so storing them would wear the disk of an idle server. And a fleet
cannot answer without them, so they must not depend on there being room. They have the same tables
as stored keys, in a database of their own, so every command works on them as usual.
"""

import sqlite3

from reame.fleet.keys import GATEWAYS, WORKERS
from reame_arca.database import TABLES

PREFIXES = tuple(
    prefix.encode()
    for roster in (WORKERS, GATEWAYS)
    for prefix in (roster.key, roster.member_key(""))
)
# Their ids come after those of all stored keys, so that one cursor scans both. A cursor of this
# size is still exact in JavaScript.
FIRST_ID = 1 << 48
# Enough for about ten thousand workers.
_MAX_BYTES = 16 << 20


class Memory:
    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._connection.executescript(TABLES)
        self.execute = self._connection.cursor().execute
        # SQLite numbers each new row after the highest. No client can select database -1.
        self.execute("INSERT INTO keys VALUES (?, -1, '', 'string', NULL, 0, 0, '')", (FIRST_ID,))
        self._measured_at = self.changes
        self.full = False

    @property
    def changes(self) -> int:
        return self._connection.total_changes

    def measure(self) -> None:
        """Brings `full` up to date."""
        if self._measured_at != self.changes:
            self._measured_at = self.changes
            (used_bytes,) = self.execute(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            self.full = used_bytes > _MAX_BYTES
