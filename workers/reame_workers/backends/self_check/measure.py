"""The self-check's own process. It prints a `Report` as JSON."""

import sys
import time
from pathlib import Path

import msgspec
import numpy as np

from reame.config.settings import Config, MemoryConfig, ModelConfig
from reame.models.nuc.conversion import write_nuc
from reame.models.nuc.file import NucFile, open_nuc
from reame.models.nuc.source import GgufSource
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.nucleo.loading import load_nucleo
from reame_workers.backends.protocol import Backend, Span
from reame_workers.backends.self_check.random_model import write_random_model
from reame_workers.backends.self_check.report import ANSWER_TOKENS, PROMPT_TOKENS, Report, Speed

_MEMORY = MemoryConfig(kv_mb=4, kv_cache_type="f16")
_ROUNDS = 3
# Enough for a whole group of rows and a remainder, which take different paths in a kernel.
_COMPARED_ROWS = 9


def measure(kernels: str, threads: int, scratch: Path) -> Report:
    gguf, nuc = scratch / "model.gguf", scratch / "model.nuc"
    write_random_model(gguf)
    write_nuc(GgufSource(gguf), nuc)
    file = open_nuc(nuc)
    nucleo = _nucleo(file, kernels, threads)
    llama, _ = load_llama(gguf, Config(memory=_MEMORY), threads)
    error = logit_error(nucleo, _nucleo(file, "reference", threads))
    # The engines take turns, so that another program's load slows both.
    nucleo_runs, llama_runs = [], []
    for _ in range(_ROUNDS):
        nucleo_runs.append(_time_request(nucleo))
        llama_runs.append(_time_request(llama))
    return Report(error, _fastest(nucleo_runs), _fastest(llama_runs))


def _nucleo(file: NucFile, kernels: str, threads: int) -> Backend:
    config = Config(model=ModelConfig(kernels=kernels), memory=_MEMORY)  # type: ignore[arg-type]
    return load_nucleo(file, config, threads)[0]


def logit_error(backend: Backend, reference: Backend) -> float:
    rows = range(_COMPARED_ROWS)
    found, expected = (each.run([Span(0, rows, rows)]) for each in (backend, reference))
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    return float(np.nan_to_num(error, nan=1.0, posinf=1.0))  # JSON has no such numbers.


def _time_request(backend: Backend) -> Speed:
    backend.truncate(0, 0)
    started = time.perf_counter()
    # With logits for every row, nucleo cannot skip most of the last layer. Here that would be
    # nearly half of the model, and in a real one very little.
    backend.run([Span(0, range(PROMPT_TOKENS), range(PROMPT_TOKENS))])
    prefilled = time.perf_counter()
    for token in range(ANSWER_TOKENS):
        backend.run([Span(0, [token], [0])])
    return Speed(prefilled - started, time.perf_counter() - prefilled)


def _fastest(runs: list[Speed]) -> Speed:
    return Speed(min(run.prefill_s for run in runs), min(run.decode_s for run in runs))


if __name__ == "__main__":
    report = measure(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
    sys.stdout.buffer.write(msgspec.json.encode(report))
