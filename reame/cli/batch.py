"""`reame batch`: its flags, and the server that it runs on."""

import csv
import dataclasses
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import orjson

from reame.cli.options import (
    best_of_option,
    config_option,
    encoding_option,
    engine_option,
    max_tokens_option,
    required_model,
    server_option,
    sheet_option,
    temperature_option,
    think_option,
)
from reame.config.settings import Config
from reame.config.sources import load_config
from reame.errors import UserError
from reame.models.gguf_file import content_digest
from reame.models.library import identify, obtain
from reame.text.cells import find_column
from reame.text.decoding import decode_argument, read_text
from reame.text.review_columns import CONFIDENCE
from reame.text.tables import TableFile

if TYPE_CHECKING:
    from reame.batch.client import Server
    from reame.batch.ledger import Ledger
    from reame.batch.runner import Job

# A small model that falls into a loop would otherwise write until its context is full.
_DEFAULT_MAX_TOKENS = 1024
_SOME_ROWS_FAILED = 3
_SCHEMA_KEYWORDS = {"type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_FILE = click.Path(path_type=Path)


@dataclasses.dataclass(frozen=True)
class _Flags:
    source: Path
    output: Path
    examples: tuple[Path, ...]
    fields: str | None
    task: str | None
    precision: float | None
    model: str | None
    server: str | None
    prompt: str | None
    system: str | None
    schema: Path | None
    max_tokens: int | None
    temp: float | None
    best_of: int | None
    think: bool | None
    limit: int | None
    fill_blanks: bool
    redo: tuple[str, ...]
    sheet: str | None
    encoding: str | None
    no_header: bool
    keep_dialect: bool
    engine: str | None
    config_file: Path | None

    @property
    def is_task(self) -> bool:
        return bool(self.examples) or _any_given(self.fields, self.task, self.precision)


@click.command()
@click.argument("source", metavar="INPUT", type=_FILE)
@click.option(
    "-o",
    "--output",
    required=True,
    type=_FILE,
    metavar="OUTPUT",
    help="An .xlsx, .csv, .tsv or .jsonl file.",
)
@click.option(
    "--examples",
    multiple=True,
    type=_FILE,
    metavar="FILE",
    help="Rows that have their answers, to learn from. May be repeated.",
)
@click.option("--fields", metavar="A,B", help="The columns to fill in from examples.")
@click.option("--task", metavar="NAME", help="The task to use, or to keep under this name.")
@click.option(
    "--precision",
    type=click.FloatRange(0.5, 1, max_open=True),
    metavar="P",
    help="The share of sure rows that must be right. Default: 0.95.",
)
@click.option("--model", metavar="MODEL", help="The model to run here, or to choose on --server.")
@server_option
@click.option("--prompt", metavar="TEMPLATE", help="What to ask, with {column} for a row's value.")
@click.option("--system", metavar="TEXT", help="The system prompt, or a task's instructions.")
@click.option("--schema", type=_FILE, metavar="FILE", help="A JSON Schema; each field is a column.")
@max_tokens_option
@temperature_option
@best_of_option
@think_option
@click.option(
    "--limit", type=click.IntRange(1, sys.maxsize), metavar="N", help="Only the first N rows."
)
@click.option("--fill-blanks", is_flag=True, help="Answer only cells that are empty.")
@click.option("--redo", multiple=True, metavar="COLUMN", help="Answer this column again.")
@sheet_option
@encoding_option
@click.option("--no-header", is_flag=True, help="The input's columns are named 1, 2, 3 and so on.")
@click.option("--keep-dialect", is_flag=True, help="Write CSV with the input's separator.")
@engine_option
@config_option
def batch(**given: Any) -> None:
    """Answer every row of INPUT. Stopped at any moment, the same command resumes.

    INPUT is CSV, TSV, .xlsx or JSON Lines. --examples, --fields or --task fill in its columns from
    examples, and --prompt asks a model about each row. With none of these, it is in OpenAI's Batch
    format. The exit status is 3 if some rows failed and the others were answered.
    """
    from reame.batch.runner import run_batch
    from reame.cli.gateway_access import gateway_when_needed

    flags = _Flags(**given)
    config = load_config(
        flags.config_file, {"model.path": flags.model, "model.engine": flags.engine}
    )
    _check_files(flags)
    _check_flags(flags)
    with gateway_when_needed(
        config, flags.server, flags.model, model_on_demand=flags.is_task
    ) as gateway:
        open_job = functools.partial(_open_job, flags, config, gateway)
        failed = run_batch(flags.source, flags.output, open_job, gateway, flags.limit)
    if failed:
        sys.exit(_SOME_ROWS_FAILED)


def _open_job(
    flags: _Flags, config: Config, gateway: Callable[[], "Server"], ledger: "Ledger"
) -> "Job":
    from reame.batch.openai_job import OpenAiJob
    from reame.batch.prompt_job import PromptJob, Question
    from reame.batch.sheet import SheetOptions
    from reame.batch.task_job import TaskJob
    from reame.batch.task_setup import TaskOptions

    def weights() -> str | None:
        return flags.model if flags.server else _weights(required_model(config))

    source = TableFile(
        flags.source, sheet=flags.sheet, encoding=flags.encoding, has_header=not flags.no_header
    )
    options = SheetOptions(flags.fill_blanks, flags.redo, flags.keep_dialect)
    prompt = flags.prompt and decode_argument(flags.prompt, "--prompt")
    system = flags.system and decode_argument(flags.system, "--system")
    schema = _read_schema(flags.schema) if flags.schema else None
    if flags.is_task:
        fields = next(csv.reader([decode_argument(flags.fields or "", "--fields")]))
        task = TaskOptions(
            flags.task,
            [_examples_file(path, source) for path in flags.examples],
            [field.strip() for field in fields if field.strip()],
            prompt,
            system,
            schema,
            flags.precision,
            flags.model if flags.server else None,
            flags.think,
        )
        return TaskJob(ledger, source, task, options, gateway, config.model.path)
    if prompt is None:
        return OpenAiJob(ledger, source, weights)
    max_tokens = flags.max_tokens or _DEFAULT_MAX_TOKENS
    question = Question(
        prompt, system, schema, max_tokens, flags.temp or 0.0, flags.best_of or 1, flags.think
    )
    return PromptJob(ledger, source, question, options, weights)


def _examples_file(path: Path, source: TableFile) -> TableFile:
    """The flags that describe the input hold for the examples too, as far as they fit."""
    file = TableFile(path)
    if file.is_workbook:
        if source.sheet and not (source.is_workbook and path.samefile(source.path)):
            with file.workbook() as book:
                has_sheet = find_column(source.sheet, book.sheets()) is not None
            file = TableFile(
                path, sheet=source.sheet if has_sheet or not source.is_workbook else None
            )
    elif source.encoding and not file.text_encoding.startswith("utf"):
        file = TableFile(path, encoding=source.encoding)
    # An output has a header, even if its input had none.
    is_headed = source.has_header or find_column(CONFIDENCE, file.table().columns) is not None
    return dataclasses.replace(file, has_header=is_headed)


def _any_given(*values: object) -> bool:
    return any(value is not None for value in values)


def _check_flags(flags: _Flags) -> None:
    shapes_text = _any_given(flags.max_tokens, flags.temp, flags.best_of)
    if flags.is_task:
        if shapes_text:
            raise UserError("--max-tokens, --temp and --best-of do not go with examples or a task")
    elif flags.prompt is None:
        if shapes_text or _any_given(flags.system, flags.schema):
            raise UserError(
                "--system, --schema, --max-tokens, --temp and --best-of go with --prompt"
            )
        if flags.think is not None:
            raise UserError("in OpenAI's Batch format, each request has its own reasoning_effort")
        if flags.redo or flags.fill_blanks:
            raise UserError("--redo and --fill-blanks go with --prompt or --fields")


def _weights(reference: str) -> str:
    source = identify(reference)
    return (
        content_digest(obtain(reference).path)
        if isinstance(source, Path)
        else source.directory.name
    )


def _check_files(flags: _Flags) -> None:
    source, output = flags.source, flags.output
    if not source.is_file():
        raise UserError(f"there is no file {source}: a batch reads its input again to resume")
    if not os.access(source, os.R_OK):
        raise UserError(f"cannot read {source}: check its owner and permissions")
    if not output.parent.is_dir():
        raise UserError(f"there is no folder {output.parent} to write in: create it first")
    if output.exists() and (not output.is_file() or output.samefile(source)):
        raise UserError(f"{output} is the input itself, or not a plain file: name another output")


def _read_schema(path: Path) -> dict[str, Any]:
    try:
        schema = orjson.loads(read_text(path, "schema"))
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: this is not JSON ({error.msg})") from None
    # OpenAI's wrappers around a schema would compile too, and then allow anything.
    match schema:
        case {"json_schema": {"schema": dict(schema)}} | {"schema": dict(schema)}:
            pass
    if not isinstance(schema, dict) or not schema.keys() & _SCHEMA_KEYWORDS:
        raise UserError(
            f'{path} is not a JSON Schema: write it as {{"type": "object", "properties": {{…}}}}'
        )
    return {"type": "object", **schema} if "properties" in schema else schema
