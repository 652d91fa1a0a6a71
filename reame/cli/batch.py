"""`reame batch`: its flags, and the server that it runs on."""

import os
import sys
from pathlib import Path
from typing import Any

import click
import orjson

from reame.cli.options import (
    best_of_option,
    config_option,
    engine_option,
    max_tokens_option,
    required_model,
    temperature_option,
)
from reame.config.sources import load_config
from reame.errors import UserError
from reame.models.gguf_file import content_digest
from reame.models.library import identify, obtain
from reame.text.decoding import decode_argument, read_text
from reame.text.tables import TableFile

# A small model that falls into a loop would otherwise write until its context is full.
_DEFAULT_MAX_TOKENS = 1024
_SOME_ROWS_FAILED = 3
_SCHEMA_KEYWORDS = {"type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_FILE = click.Path(path_type=Path)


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
@click.option("--model", metavar="MODEL", help="The model to run here, or to choose on --server.")
@click.option("--server", metavar="URL", help="A running gateway. Its key is server.api_key.")
@click.option("--prompt", metavar="TEMPLATE", help="What to ask, with {column} for a row's value.")
@click.option("--system", metavar="TEXT", help="The system prompt.")
@click.option("--schema", type=_FILE, metavar="FILE", help="A JSON Schema; each field is a column.")
@max_tokens_option
@temperature_option
@best_of_option
@click.option(
    "--limit", type=click.IntRange(1, sys.maxsize), metavar="N", help="Only the first N rows."
)
@click.option("--sheet", metavar="NAME", help="Which sheet of an .xlsx input to read.")
@click.option("--encoding", metavar="NAME", help="The input's encoding. Default: detected.")
@click.option("--no-header", is_flag=True, help="The input's columns are named 1, 2, 3 and so on.")
@click.option("--keep-dialect", is_flag=True, help="Write CSV with the input's separator.")
@click.option("--fill-blanks", is_flag=True, help="Answer only cells that are empty.")
@click.option("--redo", multiple=True, metavar="COLUMN", help="Answer this column again.")
@engine_option
@config_option
def batch(
    source: Path,
    output: Path,
    model: str | None,
    server: str | None,
    prompt: str | None,
    system: str | None,
    schema: Path | None,
    max_tokens: int | None,
    temp: float | None,
    best_of: int | None,
    limit: int | None,
    sheet: str | None,
    encoding: str | None,
    no_header: bool,
    keep_dialect: bool,
    fill_blanks: bool,
    redo: tuple[str, ...],
    engine: str | None,
    config_file: Path | None,
) -> None:
    """Answer every row of INPUT. Stopped at any moment, the same command resumes.

    INPUT is CSV, TSV, .xlsx or JSON Lines; without --prompt, it is in OpenAI's Batch format. The
    exit status is 3 if some rows failed and the others were answered.
    """
    from reame.batch.ledger import Ledger
    from reame.batch.openai_job import OpenAiJob
    from reame.batch.prompt_job import PromptJob, Question
    from reame.batch.runner import Job, run_batch
    from reame.batch.sheet import SheetOptions
    from reame.cli.gateway_access import gateway_when_needed

    config = load_config(config_file, {"model.path": model, "model.engine": engine})
    _check_files(source, output)
    table = TableFile(source, sheet=sheet, encoding=encoding, has_header=not no_header)
    options = SheetOptions(fill_blanks, redo, keep_dialect)
    if prompt is None and any(f is not None for f in (system, schema, max_tokens, temp, best_of)):
        raise UserError("--system, --schema, --max-tokens, --temp and --best-of go with --prompt")

    def weights() -> str | None:
        return model if server else _weights(required_model(config))

    def open_job(ledger: Ledger) -> Job:
        if prompt is None:
            return OpenAiJob(ledger, table, weights)
        question = Question(
            decode_argument(prompt, "--prompt"),
            system and decode_argument(system, "--system"),
            _read_schema(schema) if schema else None,
            max_tokens or _DEFAULT_MAX_TOKENS,
            temp or 0.0,
            best_of or 1,
        )
        return PromptJob(ledger, table, question, options, weights)

    with gateway_when_needed(config, server, model) as gateway:
        failed = run_batch(source, output, open_job, gateway, limit)
    if failed:
        sys.exit(_SOME_ROWS_FAILED)


def _weights(reference: str) -> str:
    source = identify(reference)
    return (
        content_digest(obtain(reference).path)
        if isinstance(source, Path)
        else source.directory.name
    )


def _check_files(source: Path, output: Path) -> None:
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
