"""A worker that serves an encoder model. An encoder has no KV, so nothing is cached or drafted."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from reame.config.settings import Config
from reame.errors import context_exceeded
from reame.fleet.erasure import erase_files
from reame.protocol.events import Accepted, Embedded, Embedding, Event
from reame.protocol.heartbeats import ModelCard, Pace
from reame.protocol.stats import Counters, Gauges, WorkerStats
from reame.protocol.wire import decode_embed_job
from reame_workers.backends.protocol import Encoder

# No real token is this long, so cutting a text by characters drops nothing that fits the context.
_MOST_CHARACTERS_PER_TOKEN = 64
# llama.cpp computes attention between all the rows of a batch, so larger batches are slower.
_EFFICIENT_ROWS = 128
_SMOOTHING = 0.1


class EncoderWorker:
    def __init__(self, encoder: Encoder, name: str, digest: str, config: Config) -> None:
        self._encoder = encoder
        self._config = config
        identity = f"{digest} {encoder.engine} {encoder.context_tokens}"
        fingerprint = hashlib.sha256(identity.encode()).hexdigest()
        self._card = ModelCard(
            name, digest, encoder.engine, encoder.context_tokens, fingerprint, "", kind="embedding"
        )
        self._thread = ThreadPoolExecutor(1, "model")
        self._counters, self._gauges = Counters(), Gauges()
        self._token_s = 0.0
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._thread.submit(self._embed, [encoder.tokenize("Ready to work.")]).result()
        self._counters = Counters()

    @property
    def pace(self) -> Pace:
        return Pace(self._token_s, self._token_s)

    def card(self) -> ModelCard:
        return self._card

    def stats(self) -> WorkerStats:
        return WorkerStats(self._counters, self._gauges)

    async def perform(self, body: bytes, listener: Callable[[Event], None]) -> None:
        job = decode_embed_job(body)
        texts = await asyncio.to_thread(lambda: [self._tokens(t, job.truncate) for t in job.texts])
        listener(Accepted())
        embeddings: list[Embedding] = []
        self._gauges.running_requests += 1
        try:
            # One batch at a time, so that jobs take turns and a cancelled job stops early.
            for batch in self._batches(texts):
                embeddings += await asyncio.wrap_future(self._thread.submit(self._embed, batch))
        finally:
            self._gauges.running_requests -= 1
            self._counters.requests += 1
        listener(Embedded(tuple(embeddings)))

    async def erase(self) -> None:
        """This worker stores nothing, but it may be the only process that can erase this box."""
        await asyncio.to_thread(erase_files, self._config)

    def stop(self) -> None:
        self._thread.submit(self.ended.set_result, None)

    def _tokens(self, text: str, truncate: bool) -> list[int]:
        context = self._encoder.context_tokens
        kept = text[: _MOST_CHARACTERS_PER_TOKEN * context]
        tokens = self._encoder.tokenize(kept)
        if not truncate and (len(tokens) > context or kept != text):
            size = f"{len(tokens)} tokens" if kept == text else f"{len(text)} characters"
            advice = 'split it, or send "truncate": true'
            raise context_exceeded(context, f"An input has {size}: {advice}.")
        # The last token marks the end of the text, so it is kept.
        return tokens if len(tokens) <= context else [*tokens[: context - 1], tokens[-1]]

    def _batches(self, texts: Sequence[list[int]]) -> Iterator[list[list[int]]]:
        most_rows = min(_EFFICIENT_ROWS, self._encoder.context_tokens)
        batch: list[list[int]] = []
        for tokens in texts:
            rows = sum(map(len, batch)) + len(tokens)
            if batch and (rows > most_rows or len(batch) == self._encoder.max_texts):
                yield batch
                batch = []
            batch.append(tokens)
        yield batch

    def _embed(self, batch: list[list[int]]) -> list[Embedding]:
        started, rows = time.perf_counter(), sum(map(len, batch))
        vectors = self._encoder.embed(batch)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        seconds = time.perf_counter() - started
        self._token_s += (seconds / rows - self._token_s) * (_SMOOTHING if self._token_s else 1)
        self._counters.prefill_tokens += rows
        self._counters.model_seconds += seconds
        return [
            Embedding(vector.astype("<f4").tobytes(), len(tokens))
            for vector, tokens in zip(vectors, batch, strict=True)
        ]
