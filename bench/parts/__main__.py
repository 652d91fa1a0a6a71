"""Runs the benchmarks of single parts."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from bench.data import Data
from bench.parts import (
    arca,
    architectures,
    archive,
    concierge,
    condensing,
    encoders,
    engine,
    fitting,
    fleet,
    gateway,
    importance,
    kv_types,
    memory,
    partition,
    quality,
    scale,
    semantic,
    tasks,
    upgrade,
    yielding,
)
from bench.parts.setting import Setting

# Each with its model. Where only tokens or losses are counted, the smallest will do.
PARTS: dict[str, tuple[Callable[[Setting], object], str]] = {
    "arca": (arca.against_redis, ""),
    "arca-million": (arca.a_million_keys, ""),
    "gateway": (gateway.overhead, ""),
    "yielding": (yielding.live_requests, "smollm2-1.7b"),
    "archive": (archive.look_up, ""),
    "routing": (fleet.routing, "smollm2-135m"),
    "faults": (fleet.faults, "smollm2-135m"),
    "partition": (partition.partition, "smollm2-135m"),
    "upgrade": (upgrade.rolling, "smollm2-135m"),
    "newcomer": (fleet.newcomer, "smollm2-1.7b"),
    "memory": (memory.small_box, "smollm2-1.7b"),
    "scale": (scale.ten_times, "smollm2-135m"),
    "engine": (engine.speed, "smollm2-1.7b"),
    "architectures": (architectures.speed, ""),
    "kv-types": (kv_types.compare, "smollm2-1.7b"),
    "embedding": (encoders.speed, "minilm-multilingual"),
    "reranking": (encoders.speed, "minilm-reranker"),
    "start-up": (engine.start_up, "smollm2-1.7b"),
    "quality": (quality.divergence, "smollm2-1.7b"),
    "importance": (importance.measure, "smollm2-1.7b"),
    "concierge": (concierge.exams, ""),
    "concierge-real": (concierge.real_pages, ""),
    "concierge-speed": (concierge.speed, ""),
    "concierge-large": (concierge.many_facts, ""),
    "condensing": (condensing.sheets, ""),
    "concierge-fit": (fitting.fit, ""),
    "task-batch": (tasks.batch, ""),
    "task-stream": (tasks.stream, ""),
    "task-curve": (tasks.curve, ""),
    "task-scale": (tasks.many_examples, ""),
    "semantic": (semantic.hits, ""),
}


@click.command()
@click.argument("parts", nargs=-1, required=True, type=click.Choice(list(PARTS)))
@click.option("--model", help="In place of the part's own.")
@click.option("--data", "folder", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--llama-bench", type=click.Path(exists=True, path_type=Path), help="A native build.")
@click.option("--original", metavar="MODEL", help="For `quality` and `importance`: its f16 form.")
@click.option(
    "--onnx",
    nargs=2,
    metavar="PYTHON FILE",
    type=click.Path(exists=True, path_type=Path),
    help="For `embedding`: a Python that has onnxruntime, onnx and sympy, and a float export.",
)
@click.option(
    "--genai",
    nargs=2,
    multiple=True,
    metavar="PYTHON FOLDER",
    type=click.Path(exists=True, path_type=Path),
    help="For `engine`: a Python with OpenVINO GenAI or ONNX Runtime GenAI, and its export.",
)
def main(
    parts: tuple[str, ...],
    model: str | None,
    folder: Path | None,
    rounds: int,
    llama_bench: Path | None,
    original: str | None,
    onnx: tuple[Path, Path] | None,
    genai: tuple[tuple[Path, Path], ...],
) -> None:
    for name in parts:
        run, own_model = PARTS[name]
        with tempfile.TemporaryDirectory() as directory:
            setting = Setting(
                Path(directory),
                model or own_model,
                Data(folder, 0),
                rounds,
                llama_bench,
                original,
                onnx,
                genai,
            )
            click.echo(f"{run(setting)}\n")


main()
