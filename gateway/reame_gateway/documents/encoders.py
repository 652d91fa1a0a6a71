"""The embedder and the reranker. Without either, documents are still searched."""

import math
import time
from collections.abc import Sequence

import numpy as np
import structlog

from reame.errors import RequestError
from reame.protocol.heartbeats import ModelKind
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.learning.arrays import Floats
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry

log = structlog.get_logger()

# Starting a worker may mean a download, so one that failed is not tried for every question.
_RETRY_S = 60.0
_TEXTS_AT_A_TIME = 256


class Encoders:
    def __init__(self, registry: Registry, embeddings: Embeddings, reranker: Reranker) -> None:
        self._registry = registry
        self._embeddings = embeddings
        self._reranker = reranker
        # Chosen once, since another embedder's vectors could not be compared with those in hand.
        self._names: dict[ModelKind, str] = {}
        self._failed_at: dict[ModelKind, float] = {}

    def may_try(self, kind: ModelKind) -> bool:
        return time.monotonic() - self._failed_at.get(kind, -math.inf) > _RETRY_S

    async def embed(self, texts: Sequence[str], *, stored: bool) -> list[Floats] | None:
        if not self.may_try("embedding"):
            return None
        vectors = []
        try:
            for start in range(0, len(texts), _TEXTS_AT_A_TIME):
                part = texts[start : start + _TEXTS_AT_A_TIME]
                model = await self._model("embedding")
                request = EmbeddingRequest(model, part, truncate=True, reusable=stored)
                embeddings, _ = await self._embeddings.embed(request)
                vectors += [np.frombuffer(embedding.vector, "<f4") for embedding in embeddings]
        except RequestError as error:
            self._note_failure("embedding", error)
            return None
        return vectors

    async def rerank(self, question: str, texts: Sequence[str]) -> Floats | None:
        if not self.may_try("rerank"):
            return None
        try:
            reranked = await self._reranker.score(await self._model("rerank"), question, texts)
        except RequestError as error:
            self._note_failure("rerank", error)
            return None
        return np.array(reranked.scores)

    async def _model(self, kind: ModelKind) -> str:
        if kind not in self._names:
            self._names[kind] = await self._registry.resolve(None, kind)
        return self._names[kind]

    def _note_failure(self, kind: ModelKind, error: RequestError) -> None:
        log.warning(f"documents are searched without the {kind} model", reason=str(error))
        self._failed_at[kind] = time.monotonic()
