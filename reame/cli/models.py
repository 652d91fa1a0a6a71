"""The commands that manage model files."""

from pathlib import Path

import click

from reame.cli.options import config_option, required_model
from reame.config.sources import load_config
from reame.errors import UserError
from reame.models import library
from reame.models.catalog import CATALOG, QUANTS, recommend
from reame.models.inventory import Listed, local_models
from reame.text.terminal import format_size, format_table, printable


@click.command("list")
@config_option
def list_models(config_file: Path | None) -> None:
    """Show the catalog, the models on this box, and one that suits it."""
    load_config(config_file)
    click.echo(_catalog_table())
    click.echo("\nMEMORY covers the weights, 4,096 tokens of KV and Reame itself.")
    click.echo("A gated model needs HF_TOKEN, of an account that has accepted its maker's terms.")
    click.echo("Any .gguf or .nuc path or Hugging Face repo (owner/name[:QUANT]) works too.")
    if others := [model for model in local_models() if model.name not in CATALOG]:
        click.echo(f"\nAlso on this box:\n{_others_table(others)}")
    click.echo(f"\n{_recommendation()}")


def _catalog_table() -> str:
    rows = [("NAME", "QUANT", "FILE", "MEMORY", "INSTALLED", "BEST FOR")]
    for entry in CATALOG.values():
        is_here = library.local_file(library.Remote(entry.name, entry.repo, entry.quant, entry))
        installed = "yes" if is_here else "no, gated" if entry.gated else "no"
        sizes = f"{entry.file_gb:.1f} GB", f"{entry.memory_gb:.1f} GB"
        rows.append((entry.name, entry.quant, *sizes, installed, entry.best_use))
    return format_table(rows)


def _others_table(models: list[Listed]) -> str:
    rows = [("NAME", "KIND", "FILE", "FROM", "PATH")]
    for name, path, program, facts in models:
        rows.append((name, facts.kind, f"{facts.size_bytes / 1e9:.1f} GB", program, str(path)))
    return format_table(rows)


def _recommendation() -> str:
    from reame_workers.machine import available_bytes, usable_cores

    free_gb, cores = available_bytes() / 1e9, usable_cores()
    box = f"This box has {free_gb:.1f} GB free and {cores} {'core' if cores == 1 else 'cores'}"
    if entry := recommend(free_gb, cores):
        return f"{box}. Start with: reame run {entry.name}"
    return f"{box}, which is too little memory for any of these."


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


@click.command()
@click.argument("model")
def rm(model: str) -> None:
    """Delete MODEL, and the copy that was converted from it for nucleo.

    A file of Ollama's, of LM Studio's or of your own stays, and only its copy is deleted. A worker
    that has the model loaded holds the space until it stops.
    """
    from reame.models.removal import remove

    freed, kept = remove(model)
    lines = [f"Deleted {path} ({format_size(size_bytes)})" for path, size_bytes in freed.items()]
    if kept:
        lines.append(f"Kept {kept}, which Reame did not download.")
    click.echo(printable("\n".join([*lines, f"Freed {format_size(sum(freed.values()))}."])))


COMMANDS = (list_models, pull, rm, convert)
