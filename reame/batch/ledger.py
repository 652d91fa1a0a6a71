"""A batch's progress, in SQLite: every row, every distinct request, and each result as it comes."""

import contextlib
import hashlib
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reame.batch.rows import Json
from reame.batching.result import Result
from reame.errors import UserError
from reame.system.files import open_private
from reame.text.cells import Record

_FORMAT_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, digest BLOB NOT NULL);
CREATE TABLE results (request BLOB PRIMARY KEY, status INTEGER NOT NULL, body BLOB NOT NULL);
PRAGMA user_version = {_FORMAT_VERSION};
COMMIT;
"""
# Version 1 may lack these tables, and a Reame that does not know them leaves them alone.
_OUTPUT_SCHEMA = """
BEGIN;
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS written (row BLOB PRIMARY KEY, question BLOB, cells BLOB);
CREATE INDEX IF NOT EXISTS written_by_question ON written (question);
CREATE TABLE IF NOT EXISTS kept (
    row BLOB, question BLOB, field TEXT, value TEXT, given TEXT, by_person INTEGER,
    PRIMARY KEY (row, field)
);
CREATE INDEX IF NOT EXISTS kept_by_question ON kept (question);
CREATE TABLE IF NOT EXISTS guesses (
    question BLOB, confidence REAL, guess BLOB, PRIMARY KEY (question, confidence, guess)
) WITHOUT ROWID;
COMMIT;
"""
# The input is read again at every start, so its rows are stored only for the run.
_PLAN = """
CREATE TEMP TABLE rows (line INTEGER PRIMARY KEY, cells BLOB, fault TEXT, request BLOB);
CREATE TEMP TABLE requests (digest BLOB PRIMARY KEY, body BLOB, line INTEGER, uses INTEGER);
"""
_UNESCALATED = "json_type(CAST(body AS TEXT), '$.escalated') = 'false'"
_PAGE_ROWS = 256
_DISK_FAULTS = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
)
PROGRESS_SUFFIX = ".progress"


class Planned(NamedTuple):
    record: Record
    # What the ledger must keep to make the row's call. None if the row needs no answer.
    request: Json | None = None
    # Whether an equal request must get the same answer, and so need not be made.
    is_repeatable: bool = True


class Count(NamedTuple):
    rows: int
    # Those that still need an answer, and the requests that they take.
    rows_left: int
    requests: int


class Pending(NamedTuple):
    digest: bytes
    request: Json
    # The first of the rows that it answers, and how many those are.
    line: int
    rows: int


class Occurrences:
    """Counts how often each key has come, in a temporary file and not in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE seen (key BLOB PRIMARY KEY, count) WITHOUT ROWID")
        weakref.finalize(self, self._database.close)

    def count(self, key: bytes) -> int:
        """1 the first time."""
        query = (
            "INSERT INTO seen VALUES (?, 1) "
            "ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        )
        return int(self._database.execute(query, (key,)).fetchone()[0])


class Ledger:
    """What was committed survives a kill. A power cut may cost the last results, never the file."""

    def __init__(self, output: Path, path: Path, database: sqlite3.Connection) -> None:
        self.output = output
        self.path = path
        self.database = database

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """One that begins inside another is part of it."""
        if self.database.in_transaction:
            yield
            return
        with self.database:
            self.database.execute("BEGIN")
            yield

    def remember(self, name: str, value: object) -> None:
        with self.transaction():
            note = (name, msgspec.json.encode(value))
            self.database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", note)

    def decode(self, stored: bytes, shape: Any = Any) -> Any:
        """SQLite has no checksums, so it does not notice damage inside a value."""
        try:
            return msgspec.json.decode(stored, type=shape)
        except (ValueError, TypeError):
            raise _damaged(self.path) from None

    def recall(self, name: str, shape: Any = Any) -> Any:
        note = self.database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return note and self.decode(note[0], shape)

    def claim(self, facts: Mapping[str, object]) -> None:
        """Notes what decides the results, and refuses to mix those of different facts."""
        if changed := self.differences(facts):
            # Whoever deleted a finished batch's output wants a new one.
            if self.output.exists() or self.differences({"finished": True}):
                raise UserError(
                    f"the {' and the '.join(changed)} changed since this batch began, and results "
                    "would be mixed: name a column to --redo, choose another output, or delete "
                    f"{self.path} to start again"
                )
            self.clear()
        self.note(facts)

    def differences(self, facts: Mapping[str, object]) -> list[str]:
        """The facts that were otherwise when the stored results were computed."""
        if not self.database.execute("SELECT 1 FROM results LIMIT 1").fetchone():
            return []
        stored = dict(self.database.execute("SELECT name, digest FROM facts"))
        return [name for name in facts if name in stored and stored[name] != digest_of(facts[name])]

    def note(self, facts: Mapping[str, object]) -> None:
        with self.transaction():
            digests = [(name, digest_of(value)) for name, value in facts.items()]
            self.database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", digests)

    def forget_results(self) -> None:
        with self.transaction():
            self.database.execute("DELETE FROM results")

    def clear(self) -> None:
        with self.transaction():
            self.forget_results()
            self.database.execute("DELETE FROM facts")
            self.remember("answers discarded", True)

    def limit_answers(self, max_tokens: int) -> None:
        """Under a new limit, the answers that the old one cut off are computed again."""
        if self.differences(limit := {"max_tokens": max_tokens}):
            with self.transaction():
                self.database.execute(
                    "DELETE FROM results WHERE "
                    "json_extract(CAST(body AS TEXT), '$.choices[0].finish_reason') = 'length'"
                )
        self.note(limit)

    def plan(self, rows: Iterable[Planned], *, by_text: bool = True) -> None:
        """`by_text` orders the requests so that prompts that start alike follow each other."""
        self.database.executescript(_PLAN)
        occurrences = Occurrences()
        with self.transaction():
            for (line, cells, fault), request, repeatable in rows:
                digest = digest_of([request, 0]) if request else None
                if digest and not repeatable:
                    # Counted among its equals, a request keeps its result when rows move.
                    digest = digest_of([request, -occurrences.count(digest)])
                    # Reame 0.1 told such requests apart by their lines.
                    self.database.execute(
                        "UPDATE OR IGNORE results SET request = ? WHERE request = ?",
                        (digest, digest_of([request, line])),
                    )
                self.database.execute(
                    "INSERT INTO rows VALUES (?, ?, ?, ?)",
                    (line, msgspec.json.encode(cells), fault, digest),
                )
                if request:
                    self.database.execute(
                        "INSERT INTO requests VALUES (?, ?, ?, 1) "
                        "ON CONFLICT DO UPDATE SET uses = uses + 1",
                        (digest, msgspec.json.encode(request), line),
                    )
            # A request that failed gets another try, and so does one whose escalation did.
            self.database.execute(f"DELETE FROM results WHERE status != 200 OR {_UNESCALATED}")
            order = "body, line" if by_text else "line"
            self.database.execute(
                "CREATE TEMP TABLE queue AS SELECT rowid AS request FROM requests "
                f"WHERE digest NOT IN (SELECT request FROM results) ORDER BY {order}"
            )

    def count(self) -> Count:
        (rows,) = self.database.execute("SELECT count(*) FROM rows").fetchone()
        left, requests = self.database.execute(
            "SELECT total(uses), count(*) FROM queue JOIN requests ON requests.rowid = request"
        ).fetchone()
        return Count(rows, int(left), requests)

    def count_unescalated(self) -> int:
        """The rows that keep a poor answer, because the bigger model could not be asked."""
        query = f"SELECT count(*) FROM rows JOIN results USING (request) WHERE {_UNESCALATED}"
        return int(self.database.execute(query).fetchone()[0])

    def pending(self) -> Iterator[Pending]:
        """A page at a time, so that no cursor is open while results are committed."""
        query = (
            "SELECT queue.rowid, digest, body, line, uses FROM queue JOIN requests "
            "ON requests.rowid = request WHERE queue.rowid > ? ORDER BY queue.rowid LIMIT ?"
        )
        place = 0
        while page := self.database.execute(query, (place, _PAGE_ROWS)).fetchall():
            for place, digest, body, line, uses in page:  # noqa: B007
                yield Pending(digest, self.decode(body), line, uses)

    def record(self, results: Iterable[tuple[Pending, Result]]) -> None:
        with self.transaction():
            values = ((p.digest, r.status, msgspec.json.encode(r.body)) for p, r in results)
            self.database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", values)

    def rows(self) -> Iterator[tuple[Record, Result | None]]:
        query = (
            "SELECT line, cells, fault, status, body FROM rows "
            "LEFT JOIN results USING (request) ORDER BY line"
        )
        for line, cells, fault, status, body in self.database.execute(query):
            yield (
                Record(line, self.decode(cells), fault),
                status and Result(status, self.decode(body)),
            )


@contextlib.contextmanager
def open_ledger(output: Path) -> Iterator[Ledger]:
    path = output.with_name(output.name + PROGRESS_SUFFIX)
    is_new = not path.exists()
    try:
        os.close(open_private(path))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            _prepare(database, path)
            try:
                yield Ledger(output, path, database)
            except UserError:
                # A mistyped command leaves no file behind.
                if is_new and not database.execute("SELECT 1 FROM results").fetchone():
                    path.unlink()
                    path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
                raise
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise UserError(f"another `reame batch` is using {path}: let it end first") from None
        if code in _DISK_FAULTS:
            raise UserError(f"cannot keep progress in {path} ({error}): check the disk") from None
        raise _damaged(path) from None


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged: delete it to start the batch again")


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    # The lock is held from here to the end, and a killed holder releases it.
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > _FORMAT_VERSION:
        raise UserError(
            f"{path} was written by a newer Reame: upgrade, or delete it to start again"
        )
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = FILE;"
    )
    if version == 0:
        database.executescript(_SCHEMA)
    database.executescript(_OUTPUT_SCHEMA)


def digest_of(value: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(value)).digest()
