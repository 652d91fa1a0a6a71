"""The embedder's and the reranker's part in an answer. Either may be missing, or still starting."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

import numpy as np
import structlog

from reame.errors import RequestError, unavailable
from reame_gateway.concierge.evidence import Comparison, words_to_match
from reame_gateway.concierge.index import Index, Vectors
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.selector import REFERENCE_TEXT, fitted_weights
from reame_gateway.concierge.sheet import question_key
from reame_gateway.embeddings import EmbeddingRequest
from reame_gateway.learning.arrays import Floats

log = structlog.get_logger()

# From the start of the work. After that, callers go on without it while it continues.
_PATIENCE_S = 20.0
_RETRY_S = 5.0
_QUESTION_TIMEOUT_S = 5.0
_TEXTS_AT_A_TIME = 256
# The embedder puts their translations and variants close by, so one language is enough.
_SMALL_TALK = ("hello", "good morning", "good evening", "thank you", "ok", "goodbye")
_SMALL_TALK_COSINE = 0.77


class Encoders:
    def __init__(self, index: Index, models: Models) -> None:
        self._index, self._models = index, models
        self._embedder, self._reranker = "", ""
        self._fingerprints: set[str] = set()
        self._sheet: Vectors | None = None
        self._small_talk: Floats = np.empty(0)
        self._troubles: dict[str, str] = {}
        self._work: asyncio.Task[None] | None = None
        self._started_at = -_RETRY_S

    async def prepare(self) -> str | None:
        """Starts the models and embeds the sheet. Returns what is missing, if anything is."""
        registry, now = self._models.registry, time.monotonic()
        if not registry.fingerprints_of(self._embedder) & self._fingerprints:
            self._sheet = None  # Another model's vectors cannot be compared with these.
        if self._sheet and self._reranker in registry.ready:
            return None
        if (not self._work or self._work.done()) and now - self._started_at >= _RETRY_S:
            self._work, self._started_at = asyncio.create_task(self._start()), now
        if self._work and not self._troubles:  # A second try is not waited for.
            await asyncio.wait([self._work], timeout=max(0, self._started_at + _PATIENCE_S - now))
        used = {"embeddings": bool(self._sheet), "reranking": self._reranker in registry.ready}
        if all(used.values()):
            return None
        means = " and ".join(["their words", *filter(used.get, used)])
        reasons = " ".join(dict.fromkeys(self._troubles.values())) or "A model is not ready yet."
        return f"Questions are matched on {means} alone. {reasons}"

    async def compare(self, question: str) -> Comparison:
        embedded = None
        if sheet := self._sheet:
            words, known = words_to_match(question), self._index.word_ids
            texts = [question, *(word for word in words if word not in known)]
            with contextlib.suppress(RequestError, TimeoutError):
                async with asyncio.timeout(_QUESTION_TIMEOUT_S):
                    new = await self._embed(texts, reusable=False)
                rows = [sheet.words[known[w]] if w in known else new[texts.index(w)] for w in words]
                embedded = sheet, Vectors(new[:1], np.array(rows))
        return await asyncio.to_thread(Comparison, self._index, question, embedded)

    async def rerank(self, question: str, lines: Sequence[str]) -> Floats | None:
        with contextlib.suppress(RequestError, TimeoutError):
            async with asyncio.timeout(_QUESTION_TIMEOUT_S):
                reranked = await self._models.reranker.score(self._reranker, question, lines)
            return np.array(reranked.scores)
        return None

    def is_small_talk(self, comparison: Comparison) -> bool:
        if not comparison.embedded:
            return question_key(comparison.question) in _SMALL_TALK
        return bool((self._small_talk @ comparison.embedded[1].lines[0]).max() > _SMALL_TALK_COSINE)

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
        if self._sheet:
            return
        self._embedder = await self._models.registry.resolve(None, "embedding")
        self._fingerprints = self._models.registry.fingerprints_of(self._embedder)
        (own,), fitted = await self._embed([REFERENCE_TEXT]), fitted_weights()["reference"]
        if own.shape != fitted.shape or own @ fitted < 0.9:
            message = f"The concierge is fitted to minilm-multilingual, and not {self._embedder}."
            raise unavailable("other_embedder", message)
        self._small_talk = await self._embed(_SMALL_TALK)
        lines = await self._embed(self._index.line_texts)
        self._sheet = Vectors(lines, await self._embed(self._index.vocabulary))

    async def _embed(self, texts: Sequence[str], *, reusable: bool = True) -> Floats:
        data = bytearray()
        for start in range(0, len(texts), _TEXTS_AT_A_TIME):
            part = texts[start : start + _TEXTS_AT_A_TIME]
            request = EmbeddingRequest(self._embedder, part, truncate=True, reusable=reusable)
            embeddings, _ = await self._models.embeddings.embed(request)
            data += b"".join(embedding.vector for embedding in embeddings)
        return np.frombuffer(data, "<f4").reshape(len(texts), -1)
