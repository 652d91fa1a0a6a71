"""Finds the answers that a person changed in the output, and keeps them in later runs.

The ledger holds what was written in each row. A row is recognised by its input's cells, so the
output may be sorted. If those differ, as when a spreadsheet has respelled a date, it is recognised
by the cells that were asked about.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import msgspec

from reame.batch.ledger import Ledger, Occurrences, digest_of
from reame.batch.output_file import file_digest, has_new_edits
from reame.batch.rows import Json
from reame.errors import UserError
from reame.text.cells import column_key, is_unchanged, plain_text
from reame.text.examples import field_cells, texts_by_key
from reame.text.review_columns import UNSURE
from reame.text.tables import TableFile


class Layout(msgspec.Struct, frozen=True):
    """How an output's rows are read back."""

    # The input's columns that hold no answers, and those that the question is made of.
    own: list[str]
    asked: list[str]
    # The column of each field, and of `review` if there is one.
    answers: dict[str, str]
    review: str | None
    sheet: str | None


class RowKey(NamedTuple):
    row: bytes
    question: bytes


class Kept(NamedTuple):
    """A cell of the last output that the next one repeats."""

    value: Any
    # If not, it is Reame's own answer in a column that was not to be redone.
    by_person: bool


def question_key(texts: Mapping[str, str], asked: Iterable[str]) -> bytes:
    return digest_of([texts.get(key, "") for key in sorted(map(column_key, asked))])[:16]


class RowKeys:
    """Gives the rows of one pass over a table their keys. Equal rows are told apart by order."""

    def __init__(self, own: Iterable[str], asked: Collection[str]) -> None:
        self._own, self._asked = sorted(map(column_key, own)), asked
        self._occurrences = Occurrences()

    def next(self, cells: Json) -> RowKey:
        texts = texts_by_key(cells)
        row = digest_of([(key, texts[key]) for key in self._own if texts.get(key)])[:16]
        return RowKey(row + b"%d" % self._occurrences.count(row), question_key(texts, self._asked))


class Edits:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._db = ledger, ledger.database
        self._collected: str | None = None
        if not ledger.output.exists():
            # Whoever deleted the output wants one without its edits.
            with ledger.transaction():
                self._db.execute("DELETE FROM written")
                self._db.execute("DELETE FROM kept")

    def __bool__(self) -> bool:
        return self._db.execute("SELECT 1 FROM kept LIMIT 1").fetchone() is not None

    def collect(self) -> None:
        """Takes in what was edited in the output since it was written."""
        layout: Layout | None = self._ledger.recall("layout", Layout | None)
        if not layout or not has_new_edits(self._ledger):
            return
        # Read a second time, it would bring back the blanks that were to be filled.
        if self._collected == (digest := file_digest(self._ledger.output)):
            return
        self._collected = digest
        keys = RowKeys(layout.own, layout.asked)
        try:
            table = TableFile(self._ledger.output, sheet=layout.sheet).table(layout.asked)
            with self._ledger.transaction():
                for record in table.records():
                    if not record.fault:
                        self._collect_row(keys.next(record.cells), record.cells, layout)
        except UserError:
            return  # It is some other file by now. It is kept whole when it is replaced.

    def of(self, key: RowKey, given: Json) -> dict[str, Kept]:
        """By field. An edit lapses once the input's own cell, in `given`, has changed."""
        if not self._db.execute("SELECT 1 FROM written WHERE row = ?", (key.row,)).fetchone():
            # The row is new, or changed in a cell that is not asked about.
            self._db.execute(
                "INSERT OR IGNORE INTO kept SELECT ?, question, field, value, given, by_person "
                "FROM kept WHERE question = ? ORDER BY by_person DESC",
                key,
            )
        query = "SELECT field, value, given, by_person FROM kept WHERE row = ?"
        return {
            field: Kept(self._ledger.decode(value), bool(by_person))
            for field, value, then, by_person in self._db.execute(query, (key.row,))
            if then == plain_text(given.get(field))
        }

    def note_written(self, key: RowKey, values: Json, given: Json, review: object) -> None:
        """`values` has the fields that were answered or kept, and none that failed."""
        row = msgspec.json.encode([values, given, review])
        self._db.execute("INSERT OR REPLACE INTO written VALUES (?, ?, ?)", (*key, row))

    def forget_blanks(self, fields: Iterable[str]) -> None:
        """So that cells that were emptied are answered again."""
        with self._ledger.transaction():
            self._db.executemany(
                "DELETE FROM kept WHERE field = ? "
                "AND trim(coalesce(json_extract(value, '$'), '')) = ''",
                [(field,) for field in fields],
            )

    def keep_all_but(self, redone: Collection[str]) -> None:
        """Keeps the answers of the other fields, whatever is computed next."""
        with self._ledger.transaction():
            self._db.execute("DELETE FROM kept WHERE NOT by_person")
            for row, question, stored in self._db.execute("SELECT * FROM written"):
                values, given, _ = self._ledger.decode(stored)
                for field in values.keys() - {*redone, *given}:
                    self._keep(RowKey(row, question), field, Kept(values[field], False), given)

    def _collect_row(self, key: RowKey, cells: Json, layout: Layout) -> None:
        found = self._db.execute(
            "SELECT row, cells FROM written WHERE row = ?", (key.row,)
        ).fetchall()
        query = "SELECT row, cells FROM written WHERE question = ? LIMIT 2"
        found = found or self._db.execute(query, (key.question,)).fetchall()
        if len(found) != 1:
            return
        key = key._replace(row=found[0][0])
        values, given, review = self._ledger.decode(found[0][1])
        now = field_cells(cells, [*layout.answers.values(), *filter(None, [layout.review])])
        mark = plain_text(now.get(layout.review or "", review)).casefold()
        is_confirmed = mark not in (plain_text(review), UNSURE)
        for field, column in layout.answers.items():
            if column in now and (is_confirmed or not is_unchanged(values.get(field), now[column])):
                self._keep(key, field, Kept(now[column], True), given)

    def _keep(self, key: RowKey, field: str, kept: Kept, given: Json) -> None:
        value, then = msgspec.json.encode(kept.value).decode(), plain_text(given.get(field))
        self._db.execute(
            f"INSERT OR {'REPLACE' if kept.by_person else 'IGNORE'} INTO kept "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (*key, field, value, then, kept.by_person),
        )
