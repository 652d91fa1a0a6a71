"""The tables that a task's examples come from, and which of their columns make up an input."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch.history import find_history
from reame.batch.ledger import Ledger
from reame.batch.progress import tell
from reame.batch.template import Template
from reame.errors import UserError
from reame.text.cells import Record, as_text, column_key, find_column
from reame.text.examples import (
    SAMPLE_ROWS,
    Labelled,
    Labels,
    evidence_columns,
    filled_columns,
    read_labels,
    texts_by_key,
)
from reame.text.headers import MissingColumnError
from reame.text.review_columns import Guess, find_review_columns
from reame.text.tables import Table, TableFile


class ExampleTable:
    """A table that may have fields filled in, by a person or by an earlier batch."""

    def __init__(self, table: Table, ledger: Ledger | None) -> None:
        self.table = table
        self.sample = list(itertools.islice(table.records(), SAMPLE_ROWS))
        if not self.sample:
            raise UserError(f"{table.file} has no rows")
        self.marks = find_review_columns(self.sample)
        self._history = None
        if marks := self.marks:
            guessed = (r for r in table.records() if marks.guess_confidence(r.cells) is not None)
            sample = list(itertools.islice(guessed, SAMPLE_ROWS))
            self._history = find_history(Path(table.file.path), sample, marks, ledger)

    @property
    def columns(self) -> list[str]:
        return [column for column in self.table.columns if column not in (self.marks or ())]

    def guesses(self, record: Record) -> Sequence[Guess]:
        return self._history.guesses(record) if self._history else ()

    def earlier_examples(self, fields: Sequence[str]) -> list[Labelled]:
        """If this is a batch's output, the examples that it was made from."""
        rows = []
        for row in self._history.examples() if self._history else ():
            named = {find_column(name, fields): value for name, value in row.values.items()}
            if values := {field: value for field, value in named.items() if field is not None}:
                rows.append(row._replace(values=values))
        return rows

    def labels(self, fields: Sequence[str], *, is_finished: bool) -> Labels:
        present = [field for field in fields if find_column(field, self.columns) is not None]
        records = self.table.records() if present else ()
        labels = read_labels(
            records, present, self.table.place, self.marks, self.guesses, is_finished=is_finished
        )
        if labels.guessed and self._history:
            tell(
                f"{self.table.file}: {len(labels.rows)} rows were filled in, corrected or "
                f"confirmed. The {labels.guessed} untouched guesses are not learned from."
            )
        elif labels.guessed:
            tell(
                f"{self.table.file} holds {labels.guessed} rows of Reame's guesses, and without "
                "their progress file, corrections cannot be told from them. Put that file beside "
                "it, or write ok in `review` where you have checked a row."
            )
        return labels


def table_with_any(file: TableFile, names: Sequence[str]) -> Table:
    """The table that has all these columns, or else some, or else the file's likeliest."""
    likeliest = file.table()
    some = [name for name in names if find_column(name, likeliest.columns) is not None]
    for wanted in [names, some] if some else [names, *([name] for name in names)]:
        with contextlib.suppress(UserError):
            return file.table(wanted)
    return likeliest


def open_examples(
    file: TableFile, fields: Sequence[str], template: Template | None, ledger: Ledger | None
) -> ExampleTable:
    table = template.table_in(file) if template else table_with_any(file, fields)
    if fields and not any(find_column(field, table.columns) for field in fields):
        raise MissingColumnError(str(file), fields, table.header.line, table.columns)
    return ExampleTable(table, ledger)


class InputForm(NamedTuple):
    """How a row becomes a task's input."""

    columns: list[str]
    # Takes the row's texts by `column_key`. The input is empty if all its cells are.
    make: Callable[[dict[str, str]], Any]

    @classmethod
    def of_columns(cls, columns: list[str]) -> "InputForm":
        """Even one column keeps its name, by which a later batch finds it in another file."""
        return cls(columns, lambda texts: filled_columns(texts, columns))

    @classmethod
    def of_prompt(cls, template: Template) -> "InputForm":
        def make(texts: dict[str, str]) -> str | None:
            return template.fill({name: texts.get(column_key(name)) for name in template.fields})

        return cls(template.fields, make)


def shared_form(
    source: ExampleTable,
    groups: Sequence[Sequence[Labelled]],
    unanswered: Sequence[Record],
    fields: Sequence[str],
) -> InputForm:
    """The columns that say something, and that the input and each group of examples all have."""
    groups = [group[:SAMPLE_ROWS] for group in sorted(groups, key=len, reverse=True) if group]
    key_sets = [{key for row in group for key in row.cells} for group in groups]
    shared = [c for c in source.columns if all(column_key(c) in keys for keys in key_sets)]
    rows = (
        [row.cells for row in groups[0]]
        if groups
        else [texts_by_key(r.cells) for r in source.sample]
    )
    sample = [Record(0, {name: row.get(column_key(name)) for name in shared}) for row in rows]
    # A column that is filled only beside the answers, as notes are, is of no use for other rows.
    used = {key for r in unanswered for key, text in texts_by_key(r.cells).items() if text}
    unused = [name for name in shared if unanswered and column_key(name) not in used]
    columns = evidence_columns(sample, [*fields, *unused]) or evidence_columns(sample, fields)
    # Two files may share no more than an identifier.
    if not set(columns) & set(evidence_columns(source.sample, [*fields, *(source.marks or ())])):
        raise UserError(
            f"{source.table.file} has no column to decide from that the examples have too. "
            f"It has {_listed(source.columns)}: give the columns the same names in both"
        )
    return InputForm.of_columns(columns)


def form_of_task(source: ExampleTable, inputs: Sequence[Any], fields: Sequence[str]) -> InputForm:
    """The form that the `inputs` of a task's examples have."""
    rows = [each if isinstance(each, dict) else {"": each} for each in inputs]
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [name for name in names if name and find_column(name, source.columns) is not None]
    if not columns and len(names) == 1:
        texts = [as_text(row[names[0]]) for row in rows[:SAMPLE_ROWS]]
        column = _column_most_like(texts, source, fields)
        return InputForm([column], lambda row: row.get(column_key(column)))
    if not columns:
        raise UserError(
            f"the task's examples have the columns {_listed(names)}, and {source.table.file} "
            f"has none of them, only {_listed(source.columns)}"
        )
    return InputForm.of_columns(columns)


def _column_most_like(texts: Sequence[str], source: ExampleTable, fields: Sequence[str]) -> str:
    """Where no name tells which column holds such texts, the one that shares most trigrams."""
    columns = evidence_columns(source.sample, [*fields, *(source.marks or ())])
    if not columns:
        raise UserError(f"{source.table.file} has no column to decide from")
    known = _trigrams(texts)
    rows = [texts_by_key(record.cells) for record in source.sample]
    shared = Counter(
        {c: len(known & _trigrams([row.get(column_key(c), "") for row in rows])) for c in columns}
    )
    return shared.most_common(1)[0][0]


def _trigrams(texts: Sequence[str]) -> set[str]:
    return {text[at : at + 3].casefold() for text in texts for at in range(min(len(text), 200))}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:30]))
