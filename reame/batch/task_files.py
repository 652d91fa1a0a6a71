"""Exports a task to one JSON file, and imports that, or a sheet of examples."""

import itertools
from pathlib import Path
from typing import Literal

import msgspec

from reame.batch.example_tables import form_of_task, open_examples, shared_form
from reame.batch.output_file import keep_copy
from reame.batch.rows import Json
from reame.batch.schemas import fields_of
from reame.batch.task_calls import Examples, add_examples, create_task
from reame.batch.task_client import StoredTask, TaskClient
from reame.batch.task_setup import as_examples
from reame.errors import UserError
from reame.system.files import replacing
from reame.text.decoding import read_text
from reame.text.tables import TableFile

_VERSION = 1


class _Heading(msgspec.Struct):
    format: Literal["reame-task"]
    version: int


class _Export(msgspec.Struct):
    definition: Json
    examples: list[Json]


def write_export(path: Path, name: str, task: StoredTask) -> None:
    """Each example has a line of its own, for `diff` and `grep`."""
    definition, examples = task
    heading = {"format": "reame-task", "version": _VERSION, "name": name}
    start = msgspec.json.format(msgspec.json.encode(heading | {"definition": definition}))
    lines = b",".join(b"\n    " + msgspec.json.encode(example) for example in examples)
    try:
        with replacing(path, durable=True) as partial:
            partial.write_bytes(b'%b,\n  "examples": [%b\n  ]\n}\n' % (start[:-2], lines))
            if path.exists():
                keep_copy(path, partial, "was there already")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def read_export(file: TableFile) -> tuple[Json, Examples] | None:
    """The definition and the examples. None if the file is a table."""
    start = "" if file.is_workbook else "".join(itertools.islice(file.first_lines, 5)).lstrip()
    is_one_document = start.partition("\n")[0].strip() == "{"
    if not (is_one_document or (start.startswith("{") and '"reame-task"' in start)):
        return None
    text = read_text(Path(file.path), "task", most_bytes=4 << 30)
    try:
        if msgspec.json.decode(text, type=_Heading).version > _VERSION:
            raise UserError(f"{file} was written by a newer Reame: upgrade to read it")
        export = msgspec.json.decode(text, type=_Export)
    except msgspec.DecodeError as error:
        raise UserError(f"{file} is not as `reame task export` writes it: {error}") from None
    places = [f"{file}, example {number}" for number in range(1, len(export.examples) + 1)]
    return export.definition, Examples(export.examples, places)


async def import_export(task: TaskClient, definition: Json, examples: Examples) -> None:
    """A task that exists gains the examples. Under another schema it could lose its own."""
    if (found := await task.find()) is None:
        await create_task(task, definition, examples)
        return
    if found.definition["schema"] != definition.get("schema"):
        raise UserError(
            f"the task {task.name!r} exists, with another schema: delete it, or use another name"
        )
    await add_examples(task, examples)
    if found.definition != definition:
        await task.define(definition)


async def import_sheet(task: TaskClient, file: TableFile) -> None:
    if (found := await task.find()) is None:
        raise UserError(
            f"there is no task {task.name!r} to add a sheet's rows to. Create one from it with: "
            f"reame batch {file} -o OUTPUT --fields COLUMN --task {task.name}"
        )
    fields = list(fields_of(found.definition["schema"]))
    table = open_examples(file, fields, None, None)
    rows = table.labels(fields, is_finished=True).rows
    inputs = found.inputs
    form = form_of_task(table, inputs, fields) if inputs else shared_form(table, [rows], (), fields)
    examples, _ = as_examples(rows, form, found.definition["schema"])
    if not examples.items:
        raise UserError(f"{file} has no row in which a person filled in {' or '.join(fields)}")
    await add_examples(task, examples)
