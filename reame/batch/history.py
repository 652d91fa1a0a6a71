"""What a progress file knows of a task's outputs: their guesses, and their examples.

With it, an output that comes back as examples gives its corrections, and loses nothing of what it
was made from.
"""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec

from reame.batch.edits import question_key
from reame.batch.ledger import PROGRESS_SUFFIX, Ledger
from reame.errors import UserError
from reame.text.cells import Record
from reame.text.examples import Labelled, texts_by_key
from reame.text.review_columns import Guess, ReviewColumns


def note_examples(ledger: Ledger, rows: Sequence[Labelled], asked: Sequence[str]) -> None:
    """`asked` are the columns by which the rows of this run's output are recognised."""
    earlier = [each for each in ledger.recall("guessed from") or [] if each != list(asked)]
    ledger.remember("guessed from", [*earlier, asked])
    ledger.remember("examples", [row._replace(place="") for row in rows])


def note_guess(
    ledger: Ledger, record: Record, asked: Sequence[str], confidence: float, guess: Guess
) -> None:
    """Guesses add up over the runs, since a copy of any run's output may come back."""
    values = (
        question_key(texts_by_key(record.cells), asked),
        confidence,
        msgspec.json.encode(guess),
    )
    ledger.database.execute("INSERT OR IGNORE INTO guesses VALUES (?, ?, ?)", values)


class History:
    def __init__(self, ledger: Ledger, marks: ReviewColumns) -> None:
        self._ledger, self._marks = ledger, marks
        self._column_sets: list[list[str]] = ledger.recall("guessed from") or []

    def guesses(self, record: Record) -> list[Guess]:
        """What was written in a row with this input and this confidence."""
        texts, confidence = texts_by_key(record.cells), self._marks.guess_confidence(record.cells)
        query = "SELECT guess FROM guesses WHERE question = ? AND confidence = round(?, 2)"
        return [
            self._ledger.decode(guess, Guess)
            for asked in self._column_sets
            for (guess,) in self._ledger.database.execute(
                query, (question_key(texts, asked), confidence)
            )
        ]

    def examples(self) -> list[Labelled]:
        return self._ledger.recall("examples", list[Labelled]) or []


def find_history(
    path: Path, sample: Sequence[Record], marks: ReviewColumns, own: Ledger | None
) -> History | None:
    """The history that knows most of the rows in `sample`, which are from the output at `path`.

    An output may have been renamed, so every progress file beside it or beside the batch's `own`
    is tried.
    """
    folders = {path.parent.resolve(), *([own.path.parent.resolve()] if own else [])}
    files = sorted(file for folder in folders for file in folder.glob(f"*{PROGRESS_SUFFIX}"))
    best, best_score = None, (0, False)
    for file in files:
        # A file that is no ledger, or is in the middle of a write, knows nothing.
        with contextlib.suppress(sqlite3.Error, OSError, ValueError, UserError):
            history = History(own if own and file.samefile(own.path) else _read_only(file), marks)
            known = sum(bool(history.guesses(record)) for record in sample)
            score = (known, file.name == path.name + PROGRESS_SUFFIX)
            if score > best_score:
                best, best_score = history, score
    return best


def _read_only(file: Path) -> Ledger:
    """Takes no lock, and leaves no file beside it."""
    database = sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)
    return Ledger(file.with_suffix(""), file, database)
