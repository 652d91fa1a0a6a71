"""The embedder's and the reranker's part in an answer. Either may be missing, or still starting."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import structlog

from reame.errors import RequestError
from reame_gateway.concierge.evidence import Comparison, words_to_match
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.models import RETRIEVAL_MODEL, Models
from reame_gateway.concierge.probes import Meaning, Probes, examples
from reame_gateway.concierge.weights import fitted_weights
from reame_gateway.embeddings import EmbeddingRequest
from reame_gateway.learning.arrays import Floats

log = structlog.get_logger()

# From the start of the work. After that, callers go on without it while it continues.
_PATIENCE_S = 25.0
_RETRY_S = 5.0
_QUESTION_TIMEOUT_S = 5.0
_TEXTS_AT_A_TIME = 256


class _Embedded(NamedTuple):
    fingerprints: frozenset[str]
    probes: Probes
    sheet: Meaning


class Encoders:
    def __init__(self, index: Index, models: Models) -> None:
        self._index, self._models = index, models
        self._embedder, self._reranker = "", ""
        self._embedded: _Embedded | None = None
        self._troubles: dict[str, str] = {}
        self._work: asyncio.Task[None] | None = None
        self._started_at = -_RETRY_S

    async def prepare(self) -> str | None:
        """Starts the models and embeds the sheet. Returns what is missing, if anything is."""
        registry, now = self._models.registry, time.monotonic()
        serving = registry.fingerprints_of(self._embedder)
        if self._embedded and serving.isdisjoint(self._embedded.fingerprints):
            self._embedded = None  # Another model's vectors cannot be compared with these.
        if self._embedded and self._reranker in registry.ready:
            return None
        if (not self._work or self._work.done()) and now - self._started_at >= _RETRY_S:
            self._work, self._started_at = asyncio.create_task(self._start()), now
        if self._work and not self._troubles:  # A second try is not waited for.
            await asyncio.wait([self._work], timeout=max(0, self._started_at + _PATIENCE_S - now))
        if self._embedded and self._reranker in registry.ready:
            return None
        means = "their words and embeddings" if self._embedded else "their words"
        reasons = " ".join(dict.fromkeys(self._troubles.values())) or "A model is not ready yet."
        return f"Questions are matched on {means} alone. {reasons}"

    async def compare(self, question: str) -> Comparison:
        meanings = None
        if embedded := self._embedded:
            with contextlib.suppress(RequestError, TimeoutError):
                async with asyncio.timeout(_QUESTION_TIMEOUT_S):
                    asked = await self._embed([question, *words_to_match(question)], reusable=False)
                meanings = embedded.sheet, embedded.probes.read(asked[:1], asked[1:])
        return await asyncio.to_thread(
            Comparison, self._index, question, fitted_weights(), meanings
        )

    async def rerank(self, question: str, lines: Sequence[str]) -> Floats | None:
        with contextlib.suppress(RequestError, TimeoutError):
            async with asyncio.timeout(_QUESTION_TIMEOUT_S):
                reranked = await self._models.reranker.score(self._reranker, question, lines)
            return np.array(reranked.scores)
        return None

    def close(self) -> None:
        if self._work:
            self._work.cancel()

    async def _start(self) -> None:
        # One after the other, since converting both at once would not fit a small box.
        for kind, step in (("embedding", self._embed_sheet), ("rerank", self._find_reranker)):
            try:
                await step()
                self._troubles.pop(kind, None)
            except RequestError as error:
                if kind not in self._troubles:
                    log.warning(f"no {kind} worker for the concierge", reason=error.problem.code)
                self._troubles[kind] = error.problem.message

    async def _find_reranker(self) -> None:
        self._reranker = await self._models.registry.resolve(None, "rerank")

    async def _embed_sheet(self) -> None:
        if self._embedded:
            return
        self._embedder = await self._find_embedder()
        fingerprints = frozenset(self._models.registry.fingerprints_of(self._embedder))
        if fingerprints not in self._models.probes:
            self._models.probes[fingerprints] = await self._fit_probes()
        probes = self._models.probes[fingerprints]
        lines = await self._embed(self._index.line_texts)
        words = await self._embed(self._index.words.vocabulary)
        sheet = await asyncio.to_thread(probes.read, lines, words)
        self._embedded = _Embedded(fingerprints, probes, sheet)

    async def _find_embedder(self) -> str:
        """A fleet may have only another than the best, and a box may be unable to fetch that."""
        if not self._models.settings.embedding_model:
            with contextlib.suppress(RequestError):
                return await self._models.registry.resolve(RETRIEVAL_MODEL, "embedding")
        return await self._models.registry.resolve(None, "embedding")

    async def _fit_probes(self) -> Probes:
        importance = fitted_weights().importance
        texts = await self._embed([example.text for example in examples()])
        words = await self._embed(list(importance))
        return await asyncio.to_thread(Probes, texts, words, np.array(list(importance.values())))

    async def _embed(self, texts: Sequence[str], *, reusable: bool = True) -> Floats:
        data = bytearray()
        for start in range(0, len(texts), _TEXTS_AT_A_TIME):
            part = texts[start : start + _TEXTS_AT_A_TIME]
            request = EmbeddingRequest(self._embedder, part, truncate=True, reusable=reusable)
            embeddings, _ = await self._models.embeddings.embed(request)
            data += b"".join(embedding.vector for embedding in embeddings)
        return np.frombuffer(data, "<f4").reshape(len(texts), -1)
