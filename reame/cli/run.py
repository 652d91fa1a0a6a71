"""`reame run`: every role on one box, for a chat, a single answer or a server."""

import sys
from collections.abc import Mapping
from pathlib import Path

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
    temperature_option,
    think_option,
)
from reame.config.settings import Config, LoggingConfig
from reame.config.sources import load_config
from reame.errors import UserError
from reame.text.decoding import decode_argument, decode_text


@click.command()
@click.argument("model", required=False)
@click.argument("prompt", required=False)
@click.option("--serve", is_flag=True, help="Serve the OpenAI API, on port 8080.")
@host_option
@port_option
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
def run(
    model: str | None,
    prompt: str | None,
    serve: bool,
    host: str | None,
    port: str | None,
    best_of: int | None,
    max_tokens: int | None,
    temp: float | None,
    think: bool | None,
    engine: str | None,
    sources: tuple[Path, ...],
    config_file: Path | None,
) -> None:
    """Chat with MODEL, answer one PROMPT, or --serve.

    MODEL is a name from `reame list`, a .gguf or .nuc path or a Hugging Face repo; it is fetched if
    need be. Text piped to standard input is put before PROMPT.
    """
    flags = {"model.path": model, "model.engine": engine, "server.host": host, "server.port": port}
    config = load_config(config_file, flags)
    if not sources:
        required_model(config)
    serve = serve or bool(sources)
    if serve and {prompt, best_of, max_tokens, temp, think} != {None}:
        raise UserError(
            "with --serve, each request brings its own prompt, best_of, max_tokens, temperature "
            "and reasoning_effort"
        )
    if serve:
        _serve(config, sources)
    elif host or port:
        raise UserError("--host and --port go with --serve")
    else:
        fields = {
            "best_of": best_of,
            "max_tokens": max_tokens,
            "temperature": temp or 0,
            "chat_template_kwargs": {"enable_thinking": think},
        }
        _converse(config, _question(prompt), fields)


def _serve(config: Config, sources: tuple[Path, ...]) -> None:
    from reame.cli.one_box import OneBox
    from reame.system.lifecycle import run_service

    files = None
    if sources:
        from reame.cli.concierge_files import ConciergeFiles

        files = ConciergeFiles(sources, config.concierge.origins)
    config = replace(config, logging=LoggingConfig(config.logging.level or "info"))
    box = OneBox(config, files, model_on_demand=not config.model.path)

    def announce() -> None:
        click.echo(f"Serving on {box.url}/v1", err=True)

    run_service(lambda shutdown: box.serve(shutdown, announce))


def _converse(config: Config, question: str | None, fields: Mapping[str, object]) -> None:
    from reame.cli.chat import Conversation, chat
    from reame.cli.one_box import OneBox

    box = OneBox.private(config)
    with box.in_background():
        conversation = Conversation(box.url, box.api_key, fields)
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
