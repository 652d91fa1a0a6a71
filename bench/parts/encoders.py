"""An encoder on nucleo against llama.cpp, through the worker's own tokenizing and batching.

ONNX Runtime, if it is named, is given the tokens, so its times leave tokenizing out.
"""

import asyncio
import json
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
from msgspec.structs import replace

from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from reame.config.sources import load_config
from reame.protocol.events import Embedded, Event, Reranked
from reame.protocol.jobs import Embed, Rerank
from reame.protocol.wire import encode_job
from reame_workers.backends.choice import load_encoder
from reame_workers.encoder_worker import EncoderWorker
from reame_workers.machine import usable_cores

_ONNX = "ONNX Runtime int8"
_ROWS, _QUERIES, _LINES = 400, 20, 8


def speed(setting: Setting) -> Comparison:
    """A batch of short rows for an embedding model, or a query over 8 lines for a reranker."""
    comparison, config = Comparison(setting.model.name), load_config()
    texts = [text for text, _ in setting.data.tickets()[:_ROWS]]
    workers, threads = {}, config.model.threads or usable_cores()
    for engine in ("nucleo", "llama"):
        started, before_mb = time.perf_counter(), _resident_mb()
        chosen = replace(config, model=replace(config.model, engine=engine))
        encoder, _ = load_encoder(setting.model, chosen, threads)
        workers[encoder.engine] = EncoderWorker(encoder, "", "", chosen)
        loading = Figure("loading", time.perf_counter() - started, "s")
        comparison.add(
            encoder.engine, [loading, Figure("resident", _resident_mb() - before_mb, "MB")]
        )
    measure = _rerank if encoder.reranks else _embed
    outputs = {}
    for _ in range(setting.rounds):
        for name, worker in workers.items():
            figures, outputs[name] = asyncio.run(measure(worker, texts))
            comparison.add(name, figures)
        if setting.onnx and not encoder.reranks:
            tokens = list(map(encoder.tokenize, texts))
            figures, outputs[_ONNX] = _embed_on_onnx(setting, tokens, threads)
            comparison.add(_ONNX, figures)
    # llama.cpp, which was loaded last, runs the model's own weights.
    original = outputs.pop(encoder.engine)
    for name, found in outputs.items():
        if encoder.reranks:
            agreement = Figure("largest difference in a logit", np.abs(found - original).max(), "")
        else:
            cosine = (found * original).sum(axis=1).min()
            agreement = Figure("lowest cosine with llama.cpp", cosine, "")
        comparison.add(name, [agreement])
    return comparison


def _embed_on_onnx(
    setting: Setting, texts: list[list[int]], threads: int
) -> tuple[list[Figure], np.ndarray]:
    assert setting.onnx
    (python, export), script = setting.onnx, Path(__file__).with_name("onnx_encoder.py")
    # Isolated, so that this folder's modules do not hide the peer's.
    command = [python, "-I", script, export, setting.directory / "int8.onnx", threads]
    output = subprocess.check_output(list(map(str, command)), input=json.dumps(texts), text=True)
    result = json.loads(output.splitlines()[-1])
    figures = [
        Figure(f"a batch of {len(texts)}", len(texts) / result["batch_s"], "texts/s"),
        Figure("one text", 1000 * result["alone_s"], "ms"),
    ]
    return figures, np.array(result["vectors"])


async def _embed(worker: EncoderWorker, texts: list[str]) -> tuple[list[Figure], np.ndarray]:
    counters = worker.stats().counters
    model_s = counters.model_seconds
    seconds, result = await _timed(worker, Embed(tuple(texts), truncate=True))
    outside_s = seconds - (counters.model_seconds - model_s)
    alone = [(await _timed(worker, Embed((text,), truncate=True)))[0] for text in texts[:_QUERIES]]
    figures = [
        Figure(f"a batch of {len(texts)}", len(texts) / seconds, "texts/s"),
        Figure("of that, outside the model", 100 * outside_s / seconds, "%"),
        Figure("one text", 1000 * statistics.median(alone), "ms"),
    ]
    assert isinstance(result, Embedded)
    return figures, np.array([np.frombuffer(each.vector, "<f4") for each in result.embeddings])


async def _rerank(worker: EncoderWorker, texts: list[str]) -> tuple[list[Figure], np.ndarray]:
    times, scores = [], []
    for first in range(0, len(texts) - _LINES, _LINES + 1)[:_QUERIES]:
        query, *lines = texts[first : first + _LINES + 1]
        seconds, result = await _timed(worker, Rerank(query, tuple(lines)))
        assert isinstance(result, Reranked)
        times.append(seconds)
        scores.append(result.scores)
    return [Figure(f"{_LINES} lines", 1000 * statistics.median(times), "ms")], np.array(scores)


async def _timed(worker: EncoderWorker, job: Embed | Rerank) -> tuple[float, Event]:
    events: list[Event] = []
    started = time.perf_counter()
    await worker.perform(encode_job(job), events.append)
    return time.perf_counter() - started, events[-1]


def _resident_mb() -> float:
    return psutil.Process().memory_info().rss / 2**20
