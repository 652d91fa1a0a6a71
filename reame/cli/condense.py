"""`reame condense`: prints the fact sheet that a concierge would get from some files."""

import sys
from pathlib import Path

import click

from reame.cli.options import config_option
from reame.config.sources import load_config


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path)
)
@config_option
def condense(paths: tuple[Path, ...], config_file: Path | None) -> None:
    """Print files as one fact sheet: a `label: value` line for each fact (Stenografo).

    A FILE is HTML, Markdown, plain text, CSV, .xlsx, .docx or a PDF with text, or a folder of
    them. A fact sheet is printed as it is.
    """
    from reame_gateway.concierge.stenografo.files import condense_paths

    load_config(config_file)
    sys.stdout.buffer.write("".join(f"{fact}\n" for fact in condense_paths(paths)).encode())
