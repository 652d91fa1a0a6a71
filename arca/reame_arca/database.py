"""ARCA's SQLite file: its format, its one open transaction, and its lock."""

import contextlib
import fcntl
import os
import sqlite3
from pathlib import Path

from reame.errors import UserError
from reame.system.files import open_private, private_directory

FORMAT_VERSION = 1
DATABASE_FILE = "arca.sqlite"
_APPLICATION_ID = int.from_bytes(b"ARCA")
_USE_ANOTHER = "set arca.directory (REAME_ARCA_DIRECTORY) to another folder"

# docs/formats.md explains the columns.
TABLES = """
CREATE TABLE keys (
    id INTEGER PRIMARY KEY,
    db INTEGER NOT NULL,
    key BLOB NOT NULL,
    type TEXT NOT NULL,
    expires_ms INTEGER,
    used_us INTEGER NOT NULL,
    size INTEGER NOT NULL DEFAULT 0,
    value BLOB NOT NULL,
    UNIQUE (db, key)
);
CREATE INDEX by_expiry ON keys (expires_ms, db) WHERE expires_ms IS NOT NULL;
CREATE INDEX by_use ON keys (expires_ms IS NULL, used_us);
CREATE TABLE members (
    owner INTEGER NOT NULL,
    field BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (owner, field)
) WITHOUT ROWID;
"""
_SCHEMA = f"""
BEGIN;
{TABLES}
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

# A commit reaches the operating system before it is acknowledged, so it outlives a killed
# process. `sync` limits how much a power cut can lose.
_TUNING = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 16384;
PRAGMA cache_size = -16384;
PRAGMA temp_store = MEMORY;
PRAGMA secure_delete = ON;
"""


class DirectoryHeldError(UserError):
    pass


class Database:
    """A transaction is always open. Writes from many clients gather in it until `commit`."""

    def __init__(self, directory: Path) -> None:
        self.path = private_directory(directory) / DATABASE_FILE
        # Asks the next commit to empty the log, whose old frames hold what has been deleted.
        self.scrub_wanted = False
        with contextlib.ExitStack() as undo:
            try:
                self._lock = _hold(directory)
                undo.callback(os.close, self._lock)
                os.close(open_private(self.path))
                self._connection = sqlite3.connect(
                    self.path, isolation_level=None, cached_statements=512
                )
                undo.callback(self._connection.close)
                # One cursor is markedly faster, so read each result before the next call.
                self.execute = self._connection.cursor().execute
                self._prepare()
                self._page_bytes: int = self.execute("PRAGMA page_size").fetchone()[0]
                self._begin()
            except (OSError, sqlite3.Error) as error:
                raise _cannot_open(self.path, error) from None
            undo.pop_all()

    @property
    def changes(self) -> int:
        return self._connection.total_changes

    @property
    def dirty(self) -> bool:
        return self._connection.total_changes != self._committed_changes or self.scrub_wanted

    @property
    def used_bytes(self) -> int:
        pages: int = self.execute("PRAGMA page_count").fetchone()[0]
        free: int = self.execute("PRAGMA freelist_count").fetchone()[0]
        return (pages - free) * self._page_bytes

    def commit(self) -> None:
        self.execute("COMMIT")
        if self.scrub_wanted:
            self.scrub_wanted = False
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._begin()

    def rollback(self) -> None:
        self._connection.rollback()
        self._begin()

    def sync(self) -> None:
        """Forces what was committed onto the disk. Any thread may call it."""
        with contextlib.suppress(OSError), Path(f"{self.path}-wal").open("rb") as log:
            os.fsync(log.fileno())

    def close(self) -> None:
        self._connection.close()
        os.close(self._lock)

    def _begin(self) -> None:
        self.execute("BEGIN")
        self._committed_changes = self.changes

    def _prepare(self) -> None:
        owner, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != _APPLICATION_ID:
            raise UserError(f"{self.path} is another program's database: {_USE_ANOTHER}")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format {version}, and this Reame reads up to {FORMAT_VERSION}: "
                "upgrade Reame"
            )
        self._connection.executescript(_TUNING if tables else _TUNING + _SCHEMA)


def is_damage(error: Exception) -> bool:
    """Whether the file's contents are at fault, and not the disk."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _cannot_open(path: Path, error: OSError | sqlite3.Error) -> UserError:
    if is_damage(error):
        return UserError(
            f"{path} is damaged ({error}): move it elsewhere, or delete it, and run this again. "
            "ARCA then starts empty, and `reame restore FILE` brings back a backup"
        )
    reason = error.strerror if isinstance(error, OSError) else error
    return UserError(
        f"cannot open ARCA's data in {path.parent} ({reason}): check the disk and the "
        f"permissions, or {_USE_ANOTHER}"
    )


def _hold(directory: Path) -> int:
    lock = open_private(directory / "lock")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise DirectoryHeldError(
            f"another ARCA holds {directory}: stop it, or {_USE_ANOTHER}"
        ) from None
    return lock
