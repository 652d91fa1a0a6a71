"""`reame run`: every role on one box, for a chat, a single answer or a server."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from reame.cli.options import (
    best_of_option,
    config_option,
    engine_option,
    host_option,
    max_tokens_option,
    port_option,
    required_model,
    server_option,
    temperature_option,
    think_option,
)
from reame.config.settings import Config, LoggingConfig
from reame.config.sources import load_config
from reame.errors import UserError
from reame.text.decoding import decode_argument, decode_text


@dataclasses.dataclass(frozen=True)
class _Flags:
    model: str | None
    prompt: str | None
    serve: bool
    host: str | None
    port: str | None
    server: str | None
    docs: Path | None
    best_of: int | None
    max_tokens: int | None
    temp: float | None
    think: bool | None
    engine: str | None
    sources: tuple[Path, ...]
    config_file: Path | None

    @property
    def serves(self) -> bool:
        return self.serve or bool(self.sources)


@click.command()
@click.argument("model", required=False)
@click.argument("prompt", required=False)
@click.option("--serve", is_flag=True, help="Serve the OpenAI API, on port 8080.")
@host_option
@port_option
@server_option
@click.option(
    "--docs",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Answer from the documents in it, and name the files.",
)
@best_of_option
@max_tokens_option
@temperature_option
@think_option
@engine_option
@click.option(
    "--concierge",
    "sources",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Serve its facts as the concierge `default`, and follow its changes. May be repeated. "
    "It implies --serve, and needs no MODEL.",
)
@config_option
def run(**given: Any) -> None:
    """Chat with MODEL, answer one PROMPT, or --serve.

    MODEL is a name from `reame list`, a .gguf or .nuc path or a Hugging Face repo; it is fetched if
    need be. Text piped to standard input is put before PROMPT. With --server, MODEL chooses among
    that server's, and may be left out before a PROMPT of several words.
    """
    flags = _Flags(**given)
    if flags.server and flags.prompt is None and len((flags.model or "").split()) > 1:
        flags = dataclasses.replace(flags, model=None, prompt=flags.model)
    settings = {
        "model.path": flags.model,
        "model.engine": flags.engine,
        "server.host": flags.host,
        "server.port": flags.port,
    }
    config = load_config(flags.config_file, settings)
    if not flags.server and (flags.docs or not flags.sources):
        required_model(config)
    _check_flags(flags)
    (_serve if flags.serves else _converse)(config, flags)


def _check_flags(flags: _Flags) -> None:
    if flags.server and (flags.serves or flags.docs or flags.engine):
        raise UserError("--serve, --docs, --concierge and --engine do not go with --server")
    per_request = {flags.prompt, flags.best_of, flags.max_tokens, flags.temp, flags.think}
    if flags.serves and per_request != {None}:
        raise UserError(
            "with --serve, each request brings its own prompt, best_of, max_tokens, temperature "
            "and reasoning_effort"
        )
    if (flags.host or flags.port) and not flags.serves:
        raise UserError("--host and --port go with --serve")
    if flags.docs and not flags.docs.is_dir():
        raise UserError(f"--docs takes a folder, and {flags.docs} is not one")


def _serve(config: Config, flags: _Flags) -> None:
    from reame.cli.one_box import OneBox
    from reame.system.allocator import trim_heap_periodically
    from reame.system.lifecycle import run_service

    files = None
    if flags.sources:
        from reame.cli.concierge_files import ConciergeFiles

        files = ConciergeFiles(flags.sources, config.concierge.origins)
    config = replace(config, logging=LoggingConfig(config.logging.level or "info"))
    box = OneBox(config, files, model_on_demand=not config.model.path, docs=flags.docs)

    def announce() -> None:
        click.echo(f"Serving on {box.url}/v1", err=True)

    trim_heap_periodically()
    run_service(lambda shutdown: box.serve(shutdown, announce))


def _converse(config: Config, flags: _Flags) -> None:
    from reame.cli.chat import Conversation, chat
    from reame.cli.gateway_access import gateway_when_needed

    question = _question(flags.prompt)
    fields = {
        "best_of": flags.best_of,
        "max_tokens": flags.max_tokens,
        "temperature": flags.temp or 0,
        "chat_template_kwargs": {"enable_thinking": flags.think},
    }
    if flags.docs and sys.stderr.isatty():
        click.echo(f"Reading {flags.docs}. Text that is new takes a while.", err=True)
    with gateway_when_needed(config, flags.server, flags.model, docs=flags.docs) as gateway:
        conversation = Conversation(gateway(), fields)
        if question is None:
            chat(conversation)
        else:
            conversation.say(question)


def _question(prompt: str | None) -> str | None:
    """None when there is a person at the terminal to chat with."""
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    if prompt is None and at_terminal:
        return None
    piped = b"" if at_terminal or sys.stdin is None else sys.stdin.buffer.read()
    parts = [
        decode_text(piped, "standard input"),
        decode_argument(prompt or "", "the prompt"),
    ]
    question = "\n\n".join(filter(None, map(str.strip, parts))).replace("\r\n", "\n")
    if not question:
        raise UserError("there is nothing to answer: give a PROMPT, pipe one in, or add --serve")
    return question
