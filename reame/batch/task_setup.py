"""Works out a batch's task from its flags and files: the fields, the inputs and the examples."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import msgspec

from reame.batch.example_tables import (
    ExampleTable,
    InputForm,
    form_of_task,
    open_examples,
    shared_form,
    table_with_any,
)
from reame.batch.ledger import Ledger
from reame.batch.progress import tell
from reame.batch.rows import Json
from reame.batch.schemas import fields_of, with_its_root_inline
from reame.batch.task_calls import Examples
from reame.batch.task_client import StoredTask
from reame.batch.template import Template
from reame.errors import UserError
from reame.text.cells import find_column, plain_text
from reame.text.examples import SAMPLE_ROWS, Labelled, field_cells, filled, output_of
from reame.text.fields import infer_schema
from reame.text.tables import Table, TableFile


@dataclasses.dataclass(frozen=True)
class TaskOptions:
    # Without a name, the task lasts as long as the batch.
    name: str | None = None
    examples: Sequence[TableFile] = ()
    fields: Sequence[str] = ()
    prompt: str | None = None
    instructions: str | None = None
    schema: Json | None = None
    precision: float | None = None
    # The language model to choose on a server.
    model: str | None = None
    thinking: bool | None = None


class TaskSetup:
    def __init__(
        self, source: TableFile, options: TaskOptions, stored: StoredTask | None, ledger: Ledger
    ) -> None:
        self._options, self._stored = options, stored
        self._template = None if options.prompt is None else Template(options.prompt)
        self._schema = self._stated_schema()
        stated = list(fields_of(self._schema))
        fields = [find_column(name, stated) or name for name in options.fields] or stated
        self._tables = [open_examples(f, fields, self._template, ledger) for f in options.examples]
        self.source = ExampleTable(self._open_source(source, fields), ledger)
        self.fields = list(dict.fromkeys(fields)) or self._columns_only_examples_fill()
        self._check_fields(stated)

    def read_examples(
        self, redone: Sequence[str], *, fill_blanks: bool
    ) -> tuple[list[list[Labelled]], frozenset[str]]:
        """The examples by where they come from, and the input's fields that may be left empty."""
        # A task that is only used learns nothing from the input.
        reads_source = bool(self._options.fields or self._options.examples or not self._stored)
        tables = [*self._tables, *([self.source] if reads_source else [])]
        # A stored task has the earlier examples already, and perhaps later corrections of them.
        groups = [] if self._stored else [table.earlier_examples(self.fields) for table in tables]
        for table in self._tables:
            labels = table.labels(self.fields, is_finished=True)
            if not (labels.rows or labels.guessed):
                raise UserError(
                    f"{table.table.file} has no row with {' or '.join(self.fields)} filled in"
                )
            groups.append(labels.rows)
        if not reads_source:
            return groups, frozenset()
        own = self.source.labels([f for f in self.fields if f not in redone], is_finished=False)
        if fill_blanks:
            return [*groups, [r._replace(values=filled(r.values)) for r in own.rows]], frozenset()
        return [*groups, own.rows], own.optional

    def input_form(self, groups: Sequence[Sequence[Labelled]]) -> InputForm:
        if self._template:
            return InputForm.of_prompt(self._template)
        if self._stored and self._stored.inputs:
            form = form_of_task(self.source, self._stored.inputs, self.fields)
        else:
            unanswered = (
                record
                for record in self.source.table.records()
                if len(filled(field_cells(record.cells, self.fields))) < len(self.fields)
            )
            sample = list(itertools.islice(unanswered, SAMPLE_ROWS))
            form = shared_form(self.source, groups, sample, self.fields)
        used = [*form.columns, *self.fields]
        if others := [name for name in self.source.columns if name and not find_column(name, used)]:
            tell(
                f"Deciding from {', '.join(form.columns)}, and not from {', '.join(others)}. "
                "--prompt chooses other columns."
            )
        return form

    def definition(self, rows: Sequence[Labelled]) -> Json:
        """The schema is the stated one, with what the cells imply for any field that it lacks."""
        stated = fields_of(self._schema)
        new = [field for field in self.fields if field not in stated]
        if new and not rows:
            raise UserError(
                f"there are no examples of {' or '.join(new)}: fill in some rows, name a file "
                "with --examples, or list the possible values in a --schema"
            )
        inferred = infer_schema(new, [row.values for row in rows])["properties"]
        # A named task keeps the fields that this batch does not ask for.
        kept = {f: stated[f] for f in stated if self._options.name or f in self.fields}
        schema = self._schema
        if inferred or kept != stated:
            required = [field for field in schema.get("required", []) if field in kept]
            schema = schema | {"properties": kept | inferred, "required": required + new}
        options = self._options
        flags = {
            "instructions": options.instructions,
            "precision": options.precision,
            "model": options.model,
            "thinking": options.thinking,
        }
        definition = self._stored.definition if self._stored else {}
        return definition | {"schema": schema} | {k: v for k, v in flags.items() if v is not None}

    def _stated_schema(self) -> Json:
        if self._options.schema is None:
            return self._stored.definition["schema"] if self._stored else {"type": "object"}
        schema = with_its_root_inline(self._options.schema)
        if not fields_of(schema):
            raise UserError(
                "a task's --schema must be an object, with all its fields in `properties`"
            )
        return schema

    def _open_source(self, source: TableFile, fields: Sequence[str]) -> Table:
        if self._template:
            return self._template.table_in(source)
        if not self._tables:
            return table_with_any(source, fields if self._options.fields else ())
        names = self._tables[0].columns
        return table_with_any(source, [n for n in names if n and not find_column(n, fields)])

    def _columns_only_examples_fill(self) -> list[str]:
        if not self._tables:
            missing = f"there is no task {self._options.name!r} yet: " if self._options.name else ""
            raise UserError(f"{missing}name the columns to fill in with --fields")
        records = self.source.sample
        full = [c for c in self.source.columns if any(plain_text(r.cells.get(c)) for r in records)]
        fields = [c for c in self._tables[0].columns if c and not find_column(c, full)]
        if len(fields) != 1:
            listed = ", ".join(self._tables[0].columns)
            raise UserError(
                f"name the columns to fill in with --fields. The examples have {listed}"
            )
        return fields

    def _check_fields(self, stated: Sequence[str]) -> None:
        tables = [*self._tables, self.source]
        known = list(dict.fromkeys([*stated, *(c for table in tables for c in table.columns)]))
        for field in self.fields:
            if find_column(field, known) is None:
                raise UserError(f"--fields names {field!r}, but there are only {', '.join(known)}")
            if self._template and find_column(field, self._template.fields):
                raise UserError(f"{field!r} is to be filled in, so --prompt cannot name it")


def as_examples(
    rows: Iterable[Labelled], form: InputForm, schema: Json
) -> tuple[Examples, list[Labelled]]:
    """The examples, and the row of each. Of equal ones only the last stays, since it decides."""
    distinct: dict[bytes, tuple[Json, Labelled]] = {}
    for row in rows:
        example = {"input": form.make(row.cells), "output": output_of(row.values, schema)}
        if example["input"] and example["output"]:
            distinct.pop(key := msgspec.json.encode(example), None)
            distinct[key] = (example, row)
    kept = [row for _, row in distinct.values()]
    return Examples([each for each, _ in distinct.values()], [row.place for row in kept]), kept
