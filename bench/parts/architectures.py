"""Each architecture at a published model's shape, on nucleo and on llama-bench."""

import json
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from bench.real_shapes import SHAPES, write_random_gguf
from reame.config.settings import Config, MemoryConfig
from reame.config.sources import load_config
from reame.models.library import convert
from reame.models.nuc.file import open_nuc
from reame_workers.backends.nucleo.loading import load_nucleo
from reame_workers.backends.protocol import Backend, Span
from reame_workers.machine import usable_cores

_WARM_UP_TOKENS, _PROMPT_TOKENS, _ANSWER_TOKENS = 32, 512, 24


def speed(setting: Setting) -> Comparison:
    """`--model` lists architectures, with commas between them."""
    architectures = setting.model_name.split(",") if setting.model_name else list(SHAPES)
    if unknown := set(architectures) - SHAPES.keys():
        raise SystemExit(f"{min(unknown)} is not one of {', '.join(SHAPES)}")
    comparison = Comparison("random weights in Q4_0")
    gguf, nuc = setting.directory / "random.gguf", setting.directory / "random.nuc"
    config = Config(model=load_config().model, memory=MemoryConfig(kv_cache_type="f16"))
    for architecture in architectures:
        write_random_gguf(gguf, architecture)
        convert(str(gguf), nuc, None)
        backend, tokenizer = load_nucleo(open_nuc(nuc), config, usable_cores())
        name = SHAPES[architecture].name
        for _ in range(setting.rounds):
            comparison.add("nucleo", _figures(name, *_time_backend(backend, tokenizer.size)))
            if setting.llama_bench:
                speeds = _time_llama_bench(setting.llama_bench, gguf)
                comparison.add("llama.cpp", _figures(name, *speeds))
        del backend
    return comparison


def _figures(name: str, prefill: float, decode: float) -> list[Figure]:
    return [
        Figure(f"{name}: prefill of {_PROMPT_TOKENS}", prefill, "tok/s"),
        Figure(f"{name}: decode", decode, "tok/s"),
    ]


def _time_backend(backend: Backend, vocabulary: int) -> tuple[float, float]:
    """As llama-bench does it: on random tokens, and decoding from an empty context."""
    tokens = np.random.default_rng(0).integers(vocabulary, size=_PROMPT_TOKENS).tolist()

    def step_seconds(text: Sequence[int], rows: int) -> list[float]:
        backend.truncate(0, 0)
        seconds = []
        for start in range(0, len(text), rows):
            chunk, started = text[start : start + rows], time.perf_counter()
            wants_logits = rows == 1 or start + rows >= len(text)
            backend.run([Span(0, chunk, [len(chunk) - 1] if wants_logits else [])])
            seconds.append(time.perf_counter() - started)
        return seconds

    step_seconds(tokens[:_WARM_UP_TOKENS], backend.traits.max_rows)
    prefill_s = sum(step_seconds(tokens, backend.traits.max_rows))
    return _PROMPT_TOKENS / prefill_s, 1 / statistics.mean(step_seconds(tokens[:_ANSWER_TOKENS], 1))


def _time_llama_bench(program: Path, model: Path) -> tuple[float, float]:
    """A short prompt replaces its own warm-up, which would read the long one twice."""
    tests = ["-p", f"{_WARM_UP_TOKENS},{_PROMPT_TOKENS}", "-n", _ANSWER_TOKENS, "-r", 1]
    command = [program, "-m", model, "-t", usable_cores(), "-o", "json", "--no-warmup", *tests]
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True)
    _, prefill, decode = json.loads(done.stdout)
    return prefill["avg_ts"], decode["avg_ts"]
