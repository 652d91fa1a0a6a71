"""A table that a batch fills in: which column each answer goes to, and which cells are kept."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from reame.batch.edits import Edits, Kept, Layout, RowKey, RowKeys
from reame.batch.ledger import Ledger
from reame.batch.output_file import file_digest
from reame.batch.rows import Json, Remark
from reame.batch.tally import Tally
from reame.batch.writers import OutputRow, Writer
from reame.batching.result import Result
from reame.errors import UserError
from reame.text.cells import Record, column_key, find_column
from reame.text.examples import field_cells, filled
from reame.text.review_columns import REVIEW, ReviewColumns
from reame.text.tables import Table


@dataclasses.dataclass(frozen=True)
class SheetOptions:
    fill_blanks: bool = False
    # The columns to answer again.
    redo: Sequence[str] = ()
    keep_dialect: bool = False

    def redone_fields(self, fields: Collection[str]) -> list[str]:
        redone = []
        for column in self.redo:
            field = find_column(column, fields) or find_column(
                column.removesuffix("_answer"), fields
            )
            if field is None:
                raise UserError(f"--redo names {column!r}, but the answers are {', '.join(fields)}")
            redone.append(field)
        return redone


class SheetRow(NamedTuple):
    record: Record
    # By field: the input's own cells that stay, and what stays of the last output.
    given: Json
    kept: dict[str, Kept]

    @property
    def settled(self) -> Json:
        """The fields that need no answer."""
        return self.given | {field: kept.value for field, kept in self.kept.items()}


class Answer(NamedTuple):
    # By field.
    values: Json
    # `confidence` and `review`, for a task.
    marks: Json
    remark: Remark | None = None

    @classmethod
    def failed(cls, reason: str) -> "Answer":
        return cls({}, {}, Remark("error", reason))


class Sheet:
    def __init__(
        self,
        ledger: Ledger,
        table: Table,
        options: SheetOptions,
        fields: Sequence[str],
        asked: Sequence[str],
        *,
        in_place: bool,
    ) -> None:
        """`asked` are the columns that the question is made of.

        `in_place`, a field's answers go to the input's column of that name, if it has one.
        """
        self.table, self.fields, self.asked = table, fields, asked
        self.writer = Writer(ledger.output, table, keep_dialect=options.keep_dialect)
        self.edits = Edits(ledger)
        self.edits.collect()
        self._ledger, self._in_place = ledger, in_place
        self._source_digest = file_digest(Path(table.file.path))
        self.redone = options.redone_fields(fields)
        self.edits.forget_blanks(fields if options.fill_blanks else self.redone)

    def filled_cells(self, record: Record) -> Json:
        """The input's own cells that are kept, by field."""
        if not self._in_place:
            return {}
        return filled(field_cells(record.cells, [f for f in self.fields if f not in self.redone]))

    def rows(self, given: Callable[[Record], Json]) -> Iterator[SheetRow]:
        keys = self._row_keys() if self.edits else None
        for record in self.table.records():
            cells = given(record)
            yield SheetRow(
                record, cells, self._kept(keys.next(record.cells), cells) if keys else {}
            )

    def write(
        self,
        path: Path,
        given: Callable[[Record], Json],
        answer: Callable[[SheetRow, Result | None], Answer],
        marks: Mapping[str, str | None],
        remarks: Collection[str],
        closed: Collection[str],
    ) -> list[str]:
        """Returns lines for the summary, which counts the values of the `closed` fields.

        `marks` has the input's own column for each mark, where the input is an output itself.
        """
        self._check_source()
        self.edits.collect()  # The output may have been edited while the batch ran.
        columns = self._columns(marks, remarks)
        tally, keys, edited = Tally(self.fields, closed), self._row_keys(), 0
        has_edits = bool(self.edits)

        def rows() -> Iterator[OutputRow]:
            nonlocal edited
            for record, result in self._ledger.rows():
                key, cells = keys.next(record.cells), given(record)
                row = SheetRow(record, cells, self._kept(key, cells) if has_edits else {})
                answered = answer(row, result)
                values = answered.values | row.settled
                self.edits.note_written(key, values, cells, answered.marks.get(REVIEW))
                tally.add(values)
                output = self._output_row(row, answered, columns)
                edited += len(output.edited)
                yield output

        names = [name for group in columns for name in group.values()]
        self.writer.write(path, [name for name in names if name not in self.table.columns], rows())
        sheet = self.table.sheet if self.writer.copies_workbook else None
        own = self._own_columns()
        layout = Layout(own, list(self.asked), columns.fields, columns.marks.get(REVIEW), sheet)
        if (last := self._ledger.recall("layout")) and last["answers"] != columns.fields:
            self._ledger.remember("answers discarded", True)
        self._ledger.remember("layout", msgspec.to_builtins(layout))
        notes = list(tally.lines())
        if edited:
            notes.append(f"Cells kept as they were edited in {self._ledger.output}: {edited}.")
        if code_page := self.table.file.guessed_code_page:
            notes.append(f"{self.table.file} was read as {code_page}: --encoding names another.")
        if self.writer.changes_separator:
            notes.append("The output has commas: --keep-dialect writes it as the input is.")
        return notes

    def _kept(self, key: RowKey, given: Json) -> dict[str, Kept]:
        return {f: kept for f, kept in self.edits.of(key, given).items() if f in self.fields}

    def _output_row(self, row: SheetRow, answer: Answer, columns: "_Columns") -> OutputRow:
        values = answer.values | row.settled
        # A row with nothing to ask keeps whatever the input has there.
        answers = {
            column: values.get(field)
            for field, column in columns.fields.items()
            if field in row.kept
            or (field not in row.given and (field in values or column not in row.record.cells))
        }
        answers |= {column: answer.marks.get(mark) for mark, column in columns.marks.items()}
        kind, text = answer.remark or (None, None)
        answers |= {name: text if each == kind else None for each, name in columns.remarks.items()}
        edited = [columns.fields[field] for field, kept in row.kept.items() if kept.by_person]
        return OutputRow(row.record, answers, edited)

    def _columns(self, marks: Mapping[str, str | None], remarks: Collection[str]) -> "_Columns":
        taken = list(self.table.columns)

        def new(name: str) -> str:
            """A new column must not hide one of the input."""
            while name in taken or find_column(name, self.table.columns) is not None:
                name = f"{name}_answer"
            taken.append(name)
            return name

        own = self.table.columns if self._in_place else []
        return _Columns(
            {field: find_column(field, own) or new(field) for field in self.fields},
            {mark: column or new(mark) for mark, column in marks.items()},
            {kind: new(kind) for kind in sorted(remarks)},
        )

    def _own_columns(self) -> list[str]:
        answered = [*self.fields, *ReviewColumns._fields] if self._in_place else []
        keys = set(map(column_key, answered)) - set(map(column_key, self.asked))
        return [column for column in self.table.columns if column_key(column) not in keys]

    def _row_keys(self) -> RowKeys:
        return RowKeys(self._own_columns(), self.asked)

    def _check_source(self) -> None:
        source = Path(self.table.file.path)
        if self.writer.copies_workbook and file_digest(source) != self._source_digest:
            raise UserError(
                f"{source} changed while the batch ran: run the same command again, which "
                "answers only the rows that changed"
            )


class _Columns(NamedTuple):
    """The output's column for each field, mark and kind of remark."""

    fields: dict[str, str]
    marks: dict[str, str]
    remarks: dict[str, str]
