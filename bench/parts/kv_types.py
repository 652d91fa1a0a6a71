"""nucleo with 8-bit KV against nucleo with f16 KV: memory, speed, and how far the logits move."""

import time

from bench.figures import Comparison, Figure
from bench.parts.quality import distance, logprobs
from bench.parts.setting import Setting
from reame.config.settings import Config, MemoryConfig
from reame.config.sources import load_config
from reame.models.nuc.file import open_nuc
from reame_workers.backends.nucleo.loading import load_nucleo
from reame_workers.backends.protocol import Backend, Span
from reame_workers.machine import usable_cores

_TEXT_TOKENS, _DEPTH = 512, 2048
_STEP_ROWS, _REPEATS = (1, 4, 8, 64), 3


def compare(setting: Setting) -> Comparison:
    file, comparison = open_nuc(setting.as_nuc()), Comparison(setting.model.name)
    backends = {}
    for kv_type in ("q8_0", "f16"):
        config = Config(model=load_config().model, memory=MemoryConfig(kv_cache_type=kv_type))
        backends[kv_type], tokenizer = load_nucleo(file, config, usable_cores())
    text = "\n\n".join(article.text for article in setting.data.articles()[:2])
    texts = [tokenizer.encode(text, parse_control=False)[: _TEXT_TOKENS + 1]]
    found = {kv_type: logprobs(backend, texts) for kv_type, backend in backends.items()}
    for kv_type, backend in backends.items():
        size = Figure("KV of a token", backend.traits.token_bytes / 1024, "KB")
        comparison.add(kv_type, [size, *distance(found[kv_type], found["f16"], texts)])
        _fill_to_depth(backend)
    # The two take turns at each step, so that a change in the machine's load slows both.
    for rows in _STEP_ROWS * _REPEATS * setting.rounds:
        for kv_type, backend in backends.items():
            name = f"step of {rows} at depth {_DEPTH}"
            comparison.add(kv_type, [Figure(name, 1000 * _step_seconds(backend, rows), "ms")])
    return comparison


def _fill_to_depth(backend: Backend) -> None:
    """Repeats the text's KV, which takes as long to read as any other."""
    payload = backend.export(0, 0, _TEXT_TOKENS)
    for end in range(2 * _TEXT_TOKENS, _DEPTH + 1, _TEXT_TOKENS):
        if not backend.attach(0, end, payload):
            raise SystemExit(f"the model does not hold {_DEPTH} tokens")


def _step_seconds(backend: Backend, rows: int) -> float:
    started = time.perf_counter()
    backend.run([Span(0, range(1000, 1000 + rows), [rows - 1])])
    seconds = time.perf_counter() - started
    backend.truncate(0, _DEPTH)
    return seconds
