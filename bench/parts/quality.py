"""How far each engine strays from the f16 model on real text, with the same GGUF."""

from collections.abc import Sequence

import numpy as np

from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from reame.config.settings import Config, MemoryConfig
from reame.models.library import obtain
from reame.models.nuc.file import open_nuc
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.nucleo.loading import load_nucleo
from reame_workers.backends.protocol import Backend, Logits, Span
from reame_workers.engine.logprobs import log_softmax
from reame_workers.machine import usable_cores

_TEXTS, _TEXT_TOKENS, _CHUNK = 4, 256, 64
_CONFIG = Config(memory=MemoryConfig(kv_mb=256, kv_cache_type="f16"))


def divergence(setting: Setting) -> Comparison:
    if not setting.original:
        raise SystemExit("give --original: the same model, from `reame convert --quant F16`")
    threads, comparison = usable_cores(), Comparison(setting.model.name)
    original, tokenizer = load_llama(obtain(setting.original).path, _CONFIG, threads)
    articles = setting.data.articles()[:_TEXTS]
    texts = [
        tokenizer.encode(each.text, parse_control=False)[: _TEXT_TOKENS + 1] for each in articles
    ]
    expected = logprobs(original, texts)
    for name, found in [
        ("nucleo", logprobs(load_nucleo(open_nuc(setting.as_nuc()), _CONFIG, threads)[0], texts)),
        ("llama.cpp", logprobs(load_llama(setting.model, _CONFIG, threads)[0], texts)),
        ("f16", expected),
    ]:
        comparison.add(name, distance(found, expected, texts))
    return comparison


def distance(found: Logits, expected: Logits, texts: Sequence[Sequence[int]]) -> list[Figure]:
    following = np.concatenate([text[1:] for text in texts])
    divergences = (np.exp(expected) * (expected - found)).sum(axis=1)
    perplexity = np.exp(-found[np.arange(len(following)), following].mean())
    return [
        Figure("KL divergence", float(divergences.mean()), "nats"),
        Figure("perplexity", float(perplexity), ""),
    ]


def logprobs(backend: Backend, texts: Sequence[Sequence[int]]) -> Logits:
    rows: list[Logits] = []
    for text in texts:
        backend.truncate(0, 0)
        for start in range(0, len(text) - 1, _CHUNK):
            chunk = text[:-1][start : start + _CHUNK]
            rows += map(log_softmax, backend.run([Span(0, chunk, range(len(chunk)))]))
    return np.array(rows)
