"""The commands that manage model files."""

from pathlib import Path

import click

from reame.cli.options import config_option, required_model
from reame.config.settings import home
from reame.config.sources import load_config
from reame.errors import UserError
from reame.models import library
from reame.models.catalog import CATALOG, QUANTS
from reame.text.terminal import format_table


@click.command("list")
@config_option
def list_models(config_file: Path | None) -> None:
    """Show the catalog, and what is installed."""
    load_config(config_file)
    rows, known = [("NAME", "QUANT", "FILE", "MEMORY", "INSTALLED", "BEST FOR")], set()
    for entry in CATALOG.values():
        installed = library.installed_file(
            library.Remote(entry.name, entry.repo, entry.quant, entry)
        )
        known.add(installed and installed.parent)
        sizes = f"{entry.file_gb:.1f} GB", f"{entry.memory_gb:.1f} GB"
        rows.append((entry.name, entry.quant, *sizes, "yes" if installed else "no", entry.best_use))
    click.echo(format_table(rows))
    click.echo("\nMEMORY covers the weights, 4,096 tokens of KV and Reame itself.")
    click.echo("Any .gguf or .nuc path or Hugging Face repo (owner/name[:QUANT]) works too.")
    if others := [f for f in sorted(home().glob("models/*/*.gguf")) if f.parent not in known]:
        click.echo("\nAlso installed:\n" + "\n".join(f"  {file}" for file in others))


@click.command()
@click.argument("model", required=False)
@config_option
def pull(model: str | None, config_file: Path | None) -> None:
    """Download MODEL, convert it if need be, and print its path.

    MODEL is a catalog name or a Hugging Face repo, as owner/name or owner/name:QUANT.
    """
    config = load_config(config_file, {"model.path": model})
    click.echo(library.obtain(required_model(config)).path)


@click.command()
@click.argument("model", required=False)
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE.nuc|FILE.gguf"
)
@click.option(
    "--quant",
    type=click.Choice(QUANTS, case_sensitive=False),
    metavar="Q",
    help=f"One of {', '.join(QUANTS)}. Default: the catalog's, a GGUF's own, or else Q4_0.",
)
@config_option
def convert(model: str | None, output: Path, quant: str | None, config_file: Path | None) -> None:
    """Write MODEL as a .nuc file for nucleo, or as a GGUF.

    MODEL is a catalog name, a Hugging Face repo, a folder of safetensors or a GGUF.
    """
    config = load_config(config_file, {"model.path": model})
    if output.suffix.lower() not in library.SUFFIXES:
        raise UserError(f"the output must be a .nuc or .gguf file, not {output.name!r}")
    if not output.parent.is_dir():
        raise UserError(f"there is no folder {output.parent} to write in: create it first")
    library.convert(required_model(config), output, quant)
    click.echo(output)


COMMANDS = (list_models, pull, convert)
