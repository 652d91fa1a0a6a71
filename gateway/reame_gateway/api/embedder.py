"""Embeds a request's texts, for any dialect."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from reame.errors import bad_request
from reame_gateway.api.exchange import Incoming, cache_control, in_time
from reame_gateway.api.fields import Count, ModelFields
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.pipeline.request import Started
from reame_gateway.routing.registry import Registry

Vector = tuple[float, ...]


class EmbeddingFields(ModelFields, kw_only=True):
    dimensions: Count | None = None
    truncate: bool | None = None
    pool: bool | None = None


class Vectors(NamedTuple):
    vectors: list[Vector]
    tokens: int
    start: Started


class Embedder:
    def __init__(self, embeddings: Embeddings, registry: Registry, timeout_s: float) -> None:
        self._embeddings = embeddings
        self._registry = registry
        self._timeout_s = timeout_s

    async def embed(self, http: Incoming, body: EmbeddingFields, texts: Sequence[str]) -> Vectors:
        if body.truncate and body.pool:
            raise bad_request("A long text is either cut or pooled: leave out `truncate`.", "pool")
        request = EmbeddingRequest(
            await self._registry.resolve(body.model, "embedding"),
            texts,
            truncate=bool(body.truncate),
            salt=body.cache_salt or "",
            reusable=cache_control(http).reusable,
            pool=bool(body.pool),
        )
        async with in_time(self._timeout_s):
            embeddings, start = await self._embeddings.embed(request)
        vectors = [_shortened(_floats(each.vector), body.dimensions) for each in embeddings]
        return Vectors(vectors, sum(each.tokens for each in embeddings), start)


def _floats(data: bytes) -> Vector:
    return struct.unpack(f"<{len(data) // 4}f", data)


def _shortened(vector: Vector, dimensions: int | None) -> Vector:
    """Its first values, scaled back to unit length."""
    if dimensions is None or dimensions == len(vector):
        return vector
    if dimensions > len(vector):
        message = f"This model's embeddings have only {len(vector)} dimensions."
        raise bad_request(message, "dimensions")
    length = math.hypot(*vector[:dimensions]) or 1
    return tuple(value / length for value in vector[:dimensions])
