"""Writes a table with its answers, in the format that the output's name ends in."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reame.batch.rows import Json
from reame.errors import UserError
from reame.text.cells import Record, as_text, inert
from reame.text.tables import Dialect, Table

_DELIMITED = {".csv": Dialect(), ".tsv": Dialect("\t"), ".tab": Dialect("\t")}
_JSON_SUFFIXES = (".jsonl", ".ndjson")


class OutputRow(NamedTuple):
    record: Record
    # By column. They take the place of the record's own cells.
    answers: Json
    # The columns among those whose value a person wrote.
    edited: Collection[str] = ()


class Writer:
    def __init__(self, output: Path, table: Table, *, keep_dialect: bool) -> None:
        self._suffix = output.suffix.lower()
        if self._suffix not in (*_DELIMITED, *_JSON_SUFFIXES, ".xlsx"):
            raise UserError(
                f"the output must be an .xlsx, .csv, .tsv or .jsonl file, not {output.name!r}"
            )
        self._table = table
        self._dialect = _DELIMITED.get(self._suffix, Dialect())
        if keep_dialect and self._suffix in _DELIMITED:
            separator = table.dialect.separator if self._suffix == ".csv" else "\t"
            self._dialect = table.dialect._replace(separator=separator)

    @property
    def is_json(self) -> bool:
        return self._suffix in _JSON_SUFFIXES

    @property
    def copies_workbook(self) -> bool:
        """A sheet without a header has no row for the new columns' names, so it is written anew."""
        return (
            self._suffix == ".xlsx" and self._table.file.is_workbook and self._table.header.line > 0
        )

    @property
    def changes_separator(self) -> bool:
        return self._suffix == ".csv" and self._table.dialect.separator != self._dialect.separator

    def write(self, path: Path, new_columns: list[str], rows: Iterable[OutputRow]) -> None:
        if self.is_json:
            with path.open("wb") as file:
                for row in rows:
                    file.write(msgspec.json.encode(row.record.cells | row.answers) + b"\n")
        elif self._suffix == ".xlsx":
            self._write_workbook(path, new_columns, rows)
        else:
            self._write_delimited(path, new_columns, rows)

    def _write_delimited(self, path: Path, new: list[str], rows: Iterable[OutputRow]) -> None:
        columns = [*self._table.columns, *new]
        encoding = "utf-8-sig" if self._dialect.byte_order_mark else "utf-8"
        with path.open("w", encoding=encoding, newline="") as file:
            table = csv.writer(file, delimiter=self._dialect.separator, lineterminator="\r\n")
            table.writerow([*self._table.columns, *map(inert, new)])
            table.writerows([self._text(row, column) for column in columns] for row in rows)

    def _text(self, row: OutputRow, column: str) -> str:
        if column not in row.answers:
            return as_text(row.record.cells.get(column))
        value = row.answers[column]
        if isinstance(value, float):
            return as_text(value).replace(".", self._dialect.decimal_mark)
        return as_text(value) if column in row.edited else inert(as_text(value))

    def _write_workbook(self, path: Path, new: list[str], rows: Iterable[OutputRow]) -> None:
        from reame.batch.workbooks import copy_workbook, write_workbook

        columns = [*self._table.columns, *new]
        if not self.copies_workbook:
            cells = (list(map((r.record.cells | r.answers).get, columns)) for r in rows)
            with_dates = self._table.file.is_workbook
            write_workbook(path, itertools.chain([columns], cells), with_dates=with_dates)
            return
        numbers = {column: number for number, column in enumerate(columns, 1)}

        def changes() -> Iterator[tuple[int, dict[int, Any]]]:
            yield self._table.header.line, {numbers[column]: column for column in new}
            for row in rows:
                yield row.record.line, {numbers[c]: value for c, value in row.answers.items()}

        copy_workbook(path, self._table, changes(), len(columns))
