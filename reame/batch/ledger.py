"""A batch's progress, in SQLite: every row, every distinct request, and each result as it comes."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from reame.batch.rows import Json, Result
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
# The input is read again at every start, so none of it is stored for longer than the run.
_PLAN = """
CREATE TEMP TABLE rows (line INTEGER PRIMARY KEY, cells BLOB, fault TEXT, request BLOB);
CREATE TEMP TABLE requests (digest BLOB PRIMARY KEY, body BLOB, line INTEGER, uses INTEGER);
"""
_UNESCALATED = "json_type(CAST(body AS TEXT), '$.escalated') = 'false'"
_PAGE_ROWS = 256


class Pending(NamedTuple):
    digest: bytes
    request: Json
    # The first of the rows that it answers, and how many those are.
    line: int
    rows: int


class Ledger:
    """What was committed survives a kill. A power cut may cost the last results, never the file."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path = path
        self._db = database

    def differences(self, facts: Mapping[str, object]) -> list[str]:
        """The facts that were otherwise when the stored results were computed."""
        if not self._db.execute("SELECT 1 FROM results LIMIT 1").fetchone():
            return []
        stored = dict(self._db.execute("SELECT name, digest FROM facts"))
        return [name for name in facts if name in stored and stored[name] != _digest(facts[name])]

    def note(self, facts: Mapping[str, object]) -> None:
        with self._db:
            digests = [(name, _digest(value)) for name, value in facts.items()]
            self._db.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", digests)

    def clear(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM results")
            self._db.execute("DELETE FROM facts")

    def limit_answers(self, max_tokens: int | None) -> None:
        """Under a new limit, the answers that the old one cut off are computed again."""
        if self.differences(limit := {"max_tokens": max_tokens}):
            with self._db:
                self._db.execute(
                    "DELETE FROM results WHERE "
                    "json_extract(CAST(body AS TEXT), '$.choices[0].finish_reason') = 'length'"
                )
        self.note(limit)

    def plan(self, rows: Iterable[tuple[Record, Json | None, bool]]) -> None:
        """Takes each row with its request, and whether equal requests share an answer."""
        self._db.executescript(_PLAN)
        with self._db:
            for (line, cells, fault), request, repeatable in rows:
                digest = request and _digest([request, 0 if repeatable else line])
                self._db.execute(
                    "INSERT INTO rows VALUES (?, ?, ?, ?)",
                    (line, msgspec.json.encode(cells), fault, digest),
                )
                if request:
                    self._db.execute(
                        "INSERT INTO requests VALUES (?, ?, ?, 1) "
                        "ON CONFLICT DO UPDATE SET uses = uses + 1",
                        (digest, msgspec.json.encode(request), line),
                    )
            # A request that failed gets another try, and so does one whose escalation did.
            self._db.execute(f"DELETE FROM results WHERE status != 200 OR {_UNESCALATED}")
            # In the order of their text, so that prompts that start alike follow each other.
            self._db.execute(
                "CREATE TEMP TABLE queue AS SELECT rowid AS request FROM requests "
                "WHERE digest NOT IN (SELECT request FROM results) ORDER BY body, line"
            )

    def count(self) -> tuple[int, int, int]:
        """The rows, those of them that still need an answer, and the requests that they take."""
        (rows,) = self._db.execute("SELECT count(*) FROM rows").fetchone()
        left, requests = self._db.execute(
            "SELECT total(uses), count(*) FROM queue JOIN requests ON requests.rowid = request"
        ).fetchone()
        return rows, int(left), requests

    def count_unescalated(self) -> int:
        """The rows that keep a poor answer, because the bigger model could not be asked."""
        query = f"SELECT count(*) FROM rows JOIN results USING (request) WHERE {_UNESCALATED}"
        return int(self._db.execute(query).fetchone()[0])

    def pending(self) -> Iterator[Pending]:
        """A page at a time, so that no cursor is open while results are committed."""
        query = (
            "SELECT queue.rowid, digest, body, line, uses FROM queue JOIN requests "
            "ON requests.rowid = request WHERE queue.rowid > ? ORDER BY queue.rowid LIMIT ?"
        )
        place = 0
        while page := self._db.execute(query, (place, _PAGE_ROWS)).fetchall():
            for place, digest, body, line, uses in page:  # noqa: B007
                yield Pending(digest, msgspec.json.decode(body), line, uses)

    def record(self, pending: Pending, result: Result) -> None:
        with self._db:
            values = (pending.digest, result.status, msgspec.json.encode(result.body))
            self._db.execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", values)

    def rows(self) -> Iterator[tuple[Record, Result | None]]:
        query = (
            "SELECT line, cells, fault, status, body FROM rows "
            "LEFT JOIN results USING (request) ORDER BY line"
        )
        for line, cells, fault, status, body in self._db.execute(query):
            yield (
                Record(line, msgspec.json.decode(cells), fault),
                status and Result(status, msgspec.json.decode(body)),
            )


@contextlib.contextmanager
def open_ledger(path: Path) -> Iterator[Ledger]:
    try:
        os.close(open_private(path))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            _prepare(database, path)
            yield Ledger(path, database)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(f"another `reame batch` is using {path}: let it end first") from None
        raise UserError(f"cannot keep progress in {path} ({error}): check the disk") from None
    except sqlite3.DatabaseError:
        raise UserError(f"{path} is damaged: delete it to start the batch again") from None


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


def _digest(value: object) -> bytes:
    return hashlib.sha256(msgspec.json.encode(value)).digest()
