"""A batch over a table: a prompt for each row, and its answer in new columns."""

import csv
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from reame.batch.rows import Call, Json, Result
from reame.batch.template import Template
from reame.errors import UserError
from reame.text.cells import Record, as_text, find_column
from reame.text.headers import MissingColumnError
from reame.text.tables import TableFile

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON_SUFFIXES = (".jsonl", ".ndjson")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
# A spreadsheet that expects another separator ignores our quotes, and starts a cell here too.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?==|[@+-](?!\s|[\d.,]+(?:[;\t\r\n]|$)))")


@dataclasses.dataclass(frozen=True)
class Question:
    """What is asked of every row."""

    prompt: str
    system: str | None
    schema: Json | None
    max_tokens: int
    temperature: float
    best_of: int


class TableFormat:
    def __init__(self, source: TableFile, output: Path, question: Question) -> None:
        self._source = source
        self._question = question
        self._template = Template(question.prompt)
        suffix = output.suffix.lower()
        if suffix not in (*_SEPARATORS, *_JSON_SUFFIXES):
            raise UserError(f"the output must be a .csv, .tsv or .jsonl file, not {output.name!r}")
        self._separator = _SEPARATORS.get(suffix)
        self._schema = question.schema and _with_its_root_inline(question.schema)
        self._fields = _fields_of(self._schema or {})
        self._columns: dict[str, None] = {}

    @property
    def identity(self) -> dict[str, object]:
        question = self._question
        return {
            "prompt": question.prompt,
            "system prompt": question.system,
            "schema": question.schema,
            "--temp": question.temperature,
            "--best-of": question.best_of,
        }

    @property
    def max_tokens(self) -> int | None:
        return self._question.max_tokens

    def plan(self) -> Iterator[tuple[Record, Json | None]]:
        fields, source = self._template.fields, self._source
        try:
            table = source.table(fields)
        except MissingColumnError as error:
            raise UserError(
                f"--prompt names {{{error.column}}}, but {source} has no such column. {error.found}"
            ) from None
        for record in table.records():
            self._columns |= dict.fromkeys(record.cells)
            try:
                yield (
                    record,
                    None if record.fault else {"prompt": self._template.fill(record.cells)},
                )
            except ValueError as error:
                yield record._replace(fault=str(error)), None
        missing = [field for field in fields if not find_column(field, self._columns)]
        if missing and self._columns:
            known = ", ".join(map(repr, list(self._columns)[:30]))
            raise UserError(f"--prompt names {{{missing[0]}}}, but {source} has only {known}")

    def call(self, request: Json) -> Call:
        question = self._question
        system = [{"role": "system", "content": question.system}] if question.system else []
        body: Json = {
            "messages": [*system, {"role": "user", "content": request["prompt"]}],
            "max_tokens": question.max_tokens,
            "temperature": question.temperature,
            "best_of": question.best_of,
        }
        if self._schema is not None:
            # Other keys would have no column to go to.
            closed = {"additionalProperties": False} if self._fields else {}
            schema = {"name": "row", "schema": closed | self._schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return Call("/chat/completions", body)

    def is_repeatable(self, request: Json) -> bool:
        return self._question.temperature == 0

    def fault(self, result: Result) -> str | None:
        error = result.body.get("error")
        blames_schema = isinstance(error, dict) and error.get("param") == "response_format"
        if blames_schema and "cannot be followed" not in str(result.fault):
            raise UserError(f"cannot use the schema: {result.fault}")
        try:
            self._answer(result)
        except ValueError as problem:
            return str(problem)
        return None

    def write(
        self, rows: Iterable[tuple[Record, Result | None]], file: TextIO, *, faulty: bool
    ) -> None:
        names = self._new_columns([*(self._fields or ["answer"]), *(["error"] if faulty else [])])
        table = csv.writer(file, delimiter=self._separator or ",", lineterminator="\r\n")
        if self._separator:
            table.writerow([*self._columns, *map(inert, names)])
        for record, result in rows:
            fault = record.fault or (result and self.fault(result))
            blank: list[object] = [None] * (len(names) - 1)
            values = self._answer(result) if result and not fault else blank
            values += [fault] if faulty else []
            if self._separator:
                given = (as_text(record.cells.get(column)) for column in self._columns)
                table.writerow([*given, *(inert(as_text(value)) for value in values)])
            else:
                file.write(
                    msgspec.json.encode(
                        record.cells | dict(zip(names, values, strict=True))
                    ).decode()
                    + "\n"
                )

    def _answer(self, result: Result) -> list[object]:
        """A value for each new column. Raises ValueError if there is no usable answer."""
        if result.fault:
            raise ValueError(result.fault)
        try:
            choice = result.body["choices"][0]
            text = (choice["message"]["content"] or "").strip()
            if self._question.schema is None:
                return [text]
            if choice.get("finish_reason") == "length":
                raise ValueError("the answer was cut off: raise --max-tokens, or bound the schema")
            value = msgspec.json.decode(text)
            return [value.get(field) for field in self._fields] or [value]
        except (LookupError, TypeError, AttributeError, msgspec.DecodeError):
            raise ValueError("the server's answer is not in the form that was asked for") from None

    def _new_columns(self, wanted: list[str]) -> list[str]:
        """None of them may hide a column of the input."""
        names: list[str] = []
        for name in wanted:
            while name in names or find_column(name, self._columns) is not None:
                name = f"{name}_answer"
            names.append(name)
        return names


def _with_its_root_inline(schema: Json) -> Json:
    """Generators put even the outermost object among the definitions."""
    match str(schema.get("$ref")).split("/"):
        case ["#", section, name] if isinstance(definitions := schema.get(section), dict):
            if isinstance(root := definitions.get(name), dict):
                return {key: value for key, value in schema.items() if key != "$ref"} | root
    return schema


def _fields_of(schema: Json) -> list[str]:
    """None if its parts may add others, which would then be lost."""
    properties = schema.get("properties")
    parts = msgspec.json.encode([schema.get(key) for key in ("allOf", "anyOf", "oneOf")])
    is_whole = "$ref" not in schema and not re.search(rb'"(?:properties|\$ref)":', parts)
    return list(properties) if isinstance(properties, dict) and is_whole else []


def inert(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula."""
    start = unicodedata.normalize("NFKC", text).lstrip()
    is_formula = text.startswith(("\t", "\r")) or start.startswith(("=", "+", "-", "@"))
    guard = "'" if is_formula and not _PLAIN_NUMBER.fullmatch(text) else ""
    return guard + _INNER_FORMULA.sub("'", text)
