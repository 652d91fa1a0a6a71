"""Gets texts their embeddings: each distinct text once, from ARCA or else from a worker."""

import contextlib
import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet.keys import embedding_key
from reame.protocol.events import Embedded, Embedding
from reame.protocol.heartbeats import Heartbeat
from reame.protocol.jobs import Embed
from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.request import Started
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.short_jobs import TEXTS_PER_JOB, ShortJobs

_FORMAT_VERSION = 1
# The version and the text's tokens. The vector follows.
_HEADER = struct.Struct("<BI")


class EmbeddingRequest(NamedTuple):
    model: str
    texts: Sequence[str]
    truncate: bool = False
    salt: str = ""
    reusable: bool = True
    pool: bool = False


class Embeddings:
    def __init__(
        self,
        registry: Registry,
        jobs: ShortJobs,
        arca: ArcaLink,
        counters: GatewayCounters,
        ttl_s: int | None,
    ) -> None:
        """Without `ttl_s`, nothing is stored."""
        self._registry = registry
        self._jobs = jobs
        self._arca = arca
        self._counters = counters
        self._ttl_s = ttl_s

    async def embed(self, request: EmbeddingRequest) -> tuple[list[Embedding], Started]:
        cached = request.reusable and self._ttl_s is not None
        distinct = list(dict.fromkeys(request.texts))
        # Named in the reply if no text needs computing. Asking the router would use up a turn.
        worker = self._registry.workers_of(request.model)[0]
        found = await self._recall(request, distinct) if cached else {}
        missing = [text for text in distinct if text not in found]
        self._counters.embedding_hits += len(request.texts) - len(missing)
        self._counters.embedding_misses += len(missing)
        for start in range(0, len(missing), TEXTS_PER_JOB):
            texts = tuple(missing[start : start + TEXTS_PER_JOB])
            job = Embed(texts, request.truncate, request.pool)
            worker, result = await self._jobs.run(request.model, job, Embedded)
            computed = dict(zip(job.texts, result.embeddings, strict=True))
            found |= computed
            if cached:
                await self._store(request, worker, computed)
        started = Started(request.model, worker_id=worker.id)
        if cached:
            started = started._replace(cache="miss" if missing else "hit")
        return [found[text] for text in request.texts], started

    async def _recall(self, request: EmbeddingRequest, texts: list[str]) -> dict[str, Embedding]:
        fingerprints = self._registry.fingerprints_of(request.model)
        keys = {_key(request, each, text): text for each in fingerprints for text in texts}
        try:
            async with self._arca.use() as client:
                values = await get_many(client, list(keys))
        except ArcaUnavailableError:
            return {}
        return {
            text: Embedding(value[_HEADER.size :], _HEADER.unpack_from(value)[1])
            for text, value in zip(keys.values(), values, strict=True)
            if value and len(value) % 4 == _HEADER.size % 4 and len(value) > _HEADER.size
            if value[0] == _FORMAT_VERSION
        }

    async def _store(
        self, request: EmbeddingRequest, worker: Heartbeat, computed: dict[str, Embedding]
    ) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                for text, embedding in computed.items():
                    value = _HEADER.pack(_FORMAT_VERSION, embedding.tokens) + embedding.vector
                    pipe.set(_key(request, worker.model.fingerprint, text), value, ex=self._ttl_s)
                await pipe.execute()


def _key(request: EmbeddingRequest, fingerprint: str, text: str) -> str:
    long_texts = "pool" if request.pool else request.truncate
    identity = f"{fingerprint} {long_texts} {len(request.salt)} {request.salt}{text}"
    return embedding_key(hashlib.sha256(identity.encode()).hexdigest())
