"""Runs workloads against Reame and its peers in alternation, and prints the comparison."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import TextIO

import click

from bench.arms import ARMS, Server, Setup
from bench.data import SOURCES, Data
from bench.figures import Comparison
from bench.workloads import WORKLOADS
from reame.errors import UserError
from reame.models.library import obtain
from reame.models.nuc.copies import converted
from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame_workers.machine import usable_cores

_EXISTING = click.Path(exists=True, path_type=Path)


def _convert(gguf: Path) -> None:
    """Ahead of the runs, so that a model on llama.cpp does not go unnoticed."""
    try:
        converted(gguf)
    except UnsupportedModelError as error:
        click.echo(f"Reame runs on llama.cpp here, since {error.reason}.\n")


@click.command(epilog=f"\b\nThe files of --data come from:\n{SOURCES}")
@click.argument("workloads", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option(
    "--arm",
    "arms",
    multiple=True,
    type=click.Choice(list(ARMS)),
    default=["reame", "llama-server"],
    show_default=True,
    help="Repeat it for each server; ratios are against the first.",
)
@click.option("--model", default="smollm2-1.7b", show_default=True)
@click.option(
    "--llama-server", type=_EXISTING, default=shutil.which("llama-server"), help="A native build."
)
@click.option("--ollama", type=_EXISTING, default=shutil.which("ollama"))
@click.option("--data", "folder", type=_EXISTING, help="Without it, rows are made up.")
@click.option("--seed", default=0, help="Chooses the rows.")
@click.option(
    "--rows", type=click.IntRange(1), help="Shortens `batch`, `conclave` and `described`."
)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
@click.option("--record", type=click.File("a"), help="Appends each run's figures as a JSON line.")
def main(
    workloads: tuple[str, ...],
    arms: tuple[str, ...],
    model: str,
    llama_server: Path | None,
    ollama: Path | None,
    folder: Path | None,
    seed: int,
    rows: int | None,
    rounds: int,
    threads: int,
    record: TextIO | None,
) -> None:
    """Runs WORKLOADS, or all of them. Every run starts a new server with empty caches."""
    if not ollama and "ollama" in arms:
        raise click.UsageError("give --ollama")
    if not llama_server and any(arm.startswith("llama-server") for arm in arms):
        raise click.UsageError("give --llama-server; docs/benchmarks.md says how to build it")
    if not folder:
        click.echo("No --data: using made-up rows. --help says where to get the real ones.\n")
    try:
        gguf, data = obtain(model).path, Data(folder, seed, rows)
        _convert(gguf)
        setup = Setup(gguf, threads, llama_server, ollama)
    except UserError as error:
        raise click.ClickException(str(error)) from None
    for name in workloads or WORKLOADS:
        workload, comparison = WORKLOADS[name], Comparison(name)
        lineup = [ARMS[arm] for arm in arms if ARMS[arm].is_reame or not workload.reame_only]
        for round_number in range(rounds):
            for arm in reversed(lineup) if round_number % 2 else lineup:
                with tempfile.TemporaryDirectory() as directory:
                    server = Server(arm, setup, Path(directory))
                    with server.process:
                        server.connect()
                        figures = workload.run(server, data)
                        server.confirm(workload.relies_on)
                        counters = server.counters()
                comparison.add(arm.name, figures)
                if record:
                    run = {"workload": name, "arm": arm.name, "figures": figures}
                    print(
                        json.dumps({**run, "series": server.series, "counters": counters}),
                        file=record,
                        flush=True,
                    )
        click.echo(f"{comparison}\n")


main()
