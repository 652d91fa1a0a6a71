"""`reame condense`, and the files that `--concierge` names."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from reame.cli.options import config_option
from reame.config.sources import load_config
from reame.errors import UserError
from reame.text.decoding import read_text


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def condense(file: Path, config_file: Path | None) -> None:
    """Print FILE as a fact sheet: a `label: value` line for each fact (Stenografo).

    FILE is HTML, Markdown, plain text or CSV. A fact sheet is printed as it is.
    """
    load_config(config_file)
    sys.stdout.buffer.write("".join(f"{fact}\n" for fact in facts_of([file])).encode())


def facts_of(files: Sequence[Path]) -> list[str]:
    from reame_gateway.concierge.stenografo import condense as stenografo

    facts = []
    for file in files:
        # In UTF-16 it may take twice the room.
        text = read_text(file, "source", most_bytes=2 * stenografo.MAX_SOURCE_BYTES)
        try:
            facts += stenografo.condense(text, file.suffix)
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
    return facts
