"""A worker that serves an encoder model. An encoder has no KV, so nothing is cached or drafted."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from reame.config.settings import Config
from reame.errors import context_exceeded
from reame.fleet.erasure import erase_files
from reame.protocol.events import Accepted, Embedded, Embedding, Event, Reranked
from reame.protocol.heartbeats import ModelCard, ModelKind, Pace
from reame.protocol.jobs import Embed, Rerank
from reame.protocol.stats import Counters, Gauges, WorkerStats
from reame.protocol.wire import decode_embed_job, decode_rerank_job
from reame.system.watchdog import Watchdog
from reame_workers.backends.protocol import Encoder

# No real token is this long, so cutting a text by characters drops nothing that fits the context.
_MAX_CHARACTERS_PER_TOKEN = 64
_SMOOTHING = 0.1


class EncoderWorker:
    def __init__(self, encoder: Encoder, name: str, digest: str, config: Config) -> None:
        self._encoder = encoder
        self._config = config
        identity = f"{digest} {encoder.engine} {encoder.context_tokens}"
        fingerprint = hashlib.sha256(identity.encode()).hexdigest()
        kind: ModelKind = "rerank" if encoder.reranks else "embedding"
        self._card = ModelCard(
            name, digest, encoder.engine, encoder.context_tokens, fingerprint, "", kind=kind
        )
        self._thread = ThreadPoolExecutor(1, "model")
        self._counters, self._gauges = Counters(), Gauges()
        self._token_s = 0.0
        self.watchdog = Watchdog()
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._thread.submit(self._run_batch, [encoder.tokenize("Ready to work.")]).result()
        self._counters = Counters()

    @property
    def pace(self) -> Pace:
        return Pace(self._token_s, self._token_s)

    def card(self) -> ModelCard:
        return self._card

    def stats(self) -> WorkerStats:
        return WorkerStats(self._counters, self._gauges)

    async def perform(self, body: bytes, listener: Callable[[Event], None]) -> None:
        if self._encoder.reranks:
            await self._rerank(decode_rerank_job(body), listener)
        else:
            await self._embed(decode_embed_job(body), listener)

    async def erase(self) -> None:
        """This worker stores nothing, but it may be the only process that can erase this box."""
        await asyncio.to_thread(erase_files, self._config)

    def stop(self) -> None:
        self._thread.submit(self.ended.set_result, None)

    async def _embed(self, job: Embed, listener: Callable[[Event], None]) -> None:
        def parts_of(text: str) -> list[list[int]]:
            return self._parts(text) if job.pool else [self._tokens(text, job.truncate)]

        texts = await asyncio.to_thread(lambda: list(map(parts_of, job.texts)))
        listener(Accepted())
        vectors = _unit(await self._run([part for parts in texts for part in parts]))
        embeddings = []
        for parts in texts:
            own, vectors = vectors[: len(parts)], vectors[len(parts) :]
            vector = own[0] if len(parts) == 1 else _unit(own.sum(axis=0))
            embeddings.append(Embedding(vector.astype("<f4").tobytes(), sum(map(len, parts))))
        listener(Embedded(tuple(embeddings)))

    async def _rerank(self, job: Rerank, listener: Callable[[Event], None]) -> None:
        pairs = await asyncio.to_thread(self._pairs, job)
        listener(Accepted())
        scores = await self._run(pairs)
        listener(Reranked(tuple(scores[:, 0].tolist()), sum(map(len, pairs))))

    async def _run(self, texts: Sequence[list[int]]) -> NDArray[np.float32]:
        self._gauges.running_requests += 1
        try:
            # One batch at a time, so that jobs take turns and a cancelled job stops early.
            outputs = [
                await asyncio.wrap_future(self._thread.submit(self._run_batch, batch))
                for batch in self._batches(texts)
            ]
        finally:
            self._gauges.running_requests -= 1
            self._counters.requests += 1
        return np.concatenate(outputs)

    def _pairs(self, job: Rerank) -> list[list[int]]:
        """As XLM-RoBERTa reads them: `<s> query </s></s> document </s>`."""
        context = self._encoder.context_tokens
        query = _cut(self._tokens(job.query, truncate=True), context // 2)
        documents = (self._tokens(text, truncate=True) for text in job.documents)
        return [_cut([*query, query[-1], *document[1:]], context) for document in documents]

    def _tokens(self, text: str, truncate: bool) -> list[int]:
        context = self._encoder.context_tokens
        kept = text[: _MAX_CHARACTERS_PER_TOKEN * context]
        tokens = self._encoder.tokenize(kept)
        if not truncate and (len(tokens) > context or kept != text):
            size = f"{len(tokens)} tokens" if kept == text else f"{len(text)} characters"
            advice = 'split it, or send "truncate": true or "pool": true'
            raise context_exceeded(context, f"An input has {size}: {advice}.")
        return _cut(tokens, context)

    def _parts(self, text: str) -> list[list[int]]:
        """The fewest parts that fit. They are of equal length, so they deserve equal weight."""
        tokens, context = self._encoder.tokenize(text), self._encoder.context_tokens
        if len(tokens) <= context:
            return [tokens]
        # An empty text has only the marks that open and close every text.
        marks = self._encoder.tokenize("")
        opening = [mark for mark in marks[:1] if mark == tokens[0]]
        closing = marks[len(opening) :]
        inner = tokens[len(opening) : len(tokens) - len(closing)]
        count = math.ceil(len(inner) / (context - len(marks)))
        return [[*opening, *part.tolist(), *closing] for part in np.array_split(inner, count)]

    def _batches(self, texts: Sequence[list[int]]) -> Iterator[list[list[int]]]:
        batch: list[list[int]] = []
        for tokens in texts:
            rows = sum(map(len, batch)) + len(tokens)
            if batch and (
                rows > self._encoder.batch_tokens or len(batch) == self._encoder.max_texts
            ):
                yield batch
                batch = []
            batch.append(tokens)
        yield batch

    def _run_batch(self, batch: list[list[int]]) -> NDArray[np.float32]:
        started, rows = time.perf_counter(), sum(map(len, batch))
        with self.watchdog.step(self._token_s * rows):
            vectors = self._encoder.embed(batch)
        seconds = time.perf_counter() - started
        self._token_s += (seconds / rows - self._token_s) * (_SMOOTHING if self._token_s else 1)
        self._counters.prefill_tokens += rows
        self._counters.model_seconds += seconds
        return vectors


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _cut(tokens: list[int], most: int) -> list[int]:
    """The last token marks the end of the text, so it is kept."""
    return tokens if len(tokens) <= most else [*tokens[: most - 1], tokens[-1]]
