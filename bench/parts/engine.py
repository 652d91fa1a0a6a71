"""nucleo against its peers on the same model and threads, beside what the machine allows."""

import json
import math
import statistics
import subprocess
import time
from pathlib import Path

from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.setting import Setting
from reame.config.sources import load_config
from reame.models.nuc.file import NucFile, open_nuc
from reame_workers.backends.nucleo.loading import load_nucleo
from reame_workers.backends.nucleo.page_layout import PageLayout
from reame_workers.backends.protocol import Backend, Span
from reame_workers.machine import usable_cores

_DEPTH = 512
_STEP_ROWS = (1, 2, 4, 8, 16)
_PREFILL, _DECODE = f"prefill of {_DEPTH}", f"decode at depth {_DEPTH}"


def speed(setting: Setting) -> Comparison:
    file, comparison = open_nuc(setting.as_nuc()), Comparison(setting.model.name)
    backend, _ = load_nucleo(file, load_config(), usable_cores())
    for _ in range(setting.rounds):
        comparison.add("nucleo", _time_backend(backend))
        if setting.llama_bench:
            comparison.add("llama.cpp", _time_llama_bench(setting.llama_bench, setting.model))
        for python, export in setting.genai:
            comparison.add(export.name, _time_genai(python, export))
        comparison.add("the limit", _limits(file, setting.directory))
    return comparison


def start_up(setting: Setting) -> Comparison:
    """From starting `reame worker` to its heartbeat, with the file in the page cache."""
    model, comparison = setting.as_nuc(), Comparison("start-up")
    home = setting.fresh("home")
    with start_arca(home) as arca, Boxes(home, f"127.0.0.1:{arca.port}", model) as boxes:
        for _ in range(setting.rounds):
            started = time.perf_counter()
            (worker,) = boxes.workers("box").values()
            ready = Figure("ready", time.perf_counter() - started, "s")
            comparison.add("nucleo", [ready, Figure("anonymous", worker.anonymous_mb, "MB")])
            worker.stop()
    return comparison


def _time_backend(backend: Backend) -> list[Figure]:
    def timed(rows: int, outputs: range) -> float:
        started = time.perf_counter()
        backend.run([Span(0, range(1000, 1000 + rows), outputs)])
        return time.perf_counter() - started

    backend.truncate(0, 0)
    chunk = backend.traits.max_rows
    prefill_s = sum(timed(chunk, range(0)) for _ in range(_DEPTH // chunk))
    steps: dict[int, list[float]] = {rows: [] for rows in _STEP_ROWS}
    for rows in _STEP_ROWS * 9:
        steps[rows].append(timed(rows, range(rows)))
        backend.truncate(0, _DEPTH)
    step_s = {rows: statistics.median(seconds) for rows, seconds in steps.items()}
    return [
        Figure(_PREFILL, _DEPTH / prefill_s, "tok/s"),
        Figure(_DECODE, 1 / step_s[1], "tok/s"),
        *(Figure(f"step of {rows}", 1000 * seconds, "ms") for rows, seconds in step_s.items()),
        Figure("step of 8 against 1", step_s[8] / step_s[1], "x"),
    ]


def _time_llama_bench(program: Path, model: Path) -> list[Figure]:
    """Each figure is the better of flash attention on and off."""

    def best(*flags: object) -> float:
        command = [program, "-m", model, "-t", usable_cores(), "-fa", "0,1", "-o", "json", *flags]
        done = subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return max(float(statistics.median(run["samples_ts"])) for run in json.loads(done.stdout))

    return [
        Figure(_PREFILL, best("-p", _DEPTH, "-n", 0, "-r", 1, "--no-warmup"), "tok/s"),
        Figure(_DECODE, best("-p", 0, "-n", 12, "-d", _DEPTH, "-r", 3), "tok/s"),
    ]


def _time_genai(python: Path, export: Path) -> list[Figure]:
    script = Path(__file__).with_name("genai_peer.py")
    # Isolated, so that this folder's modules do not hide the peer's.
    command = [python, "-I", script, export, usable_cores(), _DEPTH]
    seconds = json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1])
    return [
        Figure(_PREFILL, _DEPTH / seconds["prefill_s"], "tok/s"),
        Figure(_DECODE, 1 / seconds["decode_s"], "tok/s"),
    ]


def _limits(file: NucFile, directory: Path) -> list[Figure]:
    """Decode must read every weight and all KV; prefill must multiply by every layer's weights."""
    source, program = Path(__file__).with_name("limits.c"), directory / "limits"
    subprocess.run(["cc", "-O2", "-march=native", "-pthread", source, "-o", program], check=True)
    output = subprocess.run([program, str(usable_cores())], check=True, capture_output=True).stdout
    bytes_per_s, products_per_s = map(float, output.split())
    shape, tensors = file.manifest.shape, file.manifest.tensors
    # Untied embeddings come last, and only one row of them is read.
    weight_bytes = (
        tensors["token_embd.weight"].offset if "output.weight" in tensors else len(file.body)
    )
    products = sum(
        math.prod(slot.shape)
        for name, slot in shape.tensor_specs().items()
        if name.startswith("blk.")
    )
    return [
        Figure(_PREFILL, products_per_s / products, "tok/s"),
        Figure(
            _DECODE,
            bytes_per_s / (weight_bytes + _DEPTH * PageLayout(shape, "f16").token_bytes),
            "tok/s",
        ),
        Figure("memory", bytes_per_s / 1e9, "GB/s"),
        Figure("8-bit multiply-adds", products_per_s / 1e9, "G/s"),
    ]
