"""A sheet's facts as embeddings, which are worked out in the background and may be missing."""

import asyncio
import time
from collections.abc import Sequence

import numpy as np
import structlog

from reame.errors import RequestError
from reame_gateway.concierge.evidence import Sense
from reame_gateway.concierge.index import FactIndex, Floats, Query
from reame_gateway.concierge.space import Space, sheet_texts
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.routing.registry import Registry

log = structlog.get_logger()

# From the start of the work. After that, callers go on without it while it continues.
_PATIENCE_S = 20.0
_RETRY_S = 5.0
_QUESTION_TIMEOUT_S = 5.0
_TEXTS_AT_A_TIME = 256


class Meanings:
    def __init__(self, index: FactIndex, embeddings: Embeddings, registry: Registry) -> None:
        self._index = index
        self._embeddings = embeddings
        self._registry = registry
        self._model, self._fingerprints = "", set[str]()
        self._space: Space | None = None
        self._work: asyncio.Task[None] | None = None
        self._started_at = -_RETRY_S
        self.trouble: str | None = None

    async def space(self) -> Space | None:
        """None while the sheet is being embedded, or has no worker to do it."""
        if self._space is not None:
            current = self._registry.fingerprints_of(self._model)
            if current & self._fingerprints:
                return self._space
            self._space = None  # Another model's vectors cannot be compared with these.
        now = time.monotonic()
        if (not self._work or self._work.done()) and now - self._started_at >= _RETRY_S:
            self._work, self._started_at = asyncio.create_task(self._embed_sheet()), now
        if self._work and not self.trouble:  # A second try is not waited for.
            await asyncio.wait([self._work], timeout=max(0, self._started_at + _PATIENCE_S - now))
        return self._space

    async def sense_of(self, query: Query) -> Sense | None:
        if not (space := await self.space()):
            return None
        texts = space.question_texts(query)
        try:
            async with asyncio.timeout(_QUESTION_TIMEOUT_S):
                return space.place(texts, await self._embed(texts, reusable=False))
        except (RequestError, TimeoutError):
            return None

    def close(self) -> None:
        if self._work:
            self._work.cancel()

    async def _embed_sheet(self) -> None:
        try:
            self._model = await self._registry.resolve(None, "embedding")
            self._fingerprints = self._registry.fingerprints_of(self._model)
            texts = sheet_texts(self._index)
            starts = range(0, len(texts), _TEXTS_AT_A_TIME)
            parts = [await self._embed(texts[at : at + _TEXTS_AT_A_TIME]) for at in starts]
        except RequestError as error:
            if not self.trouble:
                log.warning(
                    "no embedding worker; the concierge matches on words alone",
                    reason=error.problem.code,
                )
            self.trouble = error.problem.message
        else:
            self._space = await asyncio.to_thread(Space, self._index, np.concatenate(parts))
            self.trouble = None

    async def _embed(self, texts: Sequence[str], *, reusable: bool = True) -> Floats:
        request = EmbeddingRequest(self._model, texts, truncate=True, reusable=reusable)
        embeddings, _ = await self._embeddings.embed(request)
        data = b"".join(embedding.vector for embedding in embeddings)
        return np.frombuffer(data, "<f4").reshape(len(texts), -1)
