"""Gets texts their embeddings: each distinct text once, from ARCA or else from a worker."""

import contextlib
import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

from reame.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet import Heartbeat, embedding_key
from reame.messages import Embedded, Embedding, EmbeddingJob
from reame.stats import GatewayCounters
from reame_gateway.routing.failover import Failover
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient
from reame_gateway.updates import Started, WorkerError

_FORMAT_VERSION = 1
# The version and the text's tokens. The vector follows.
_HEADER = struct.Struct("<BI")
# So that a reply is one line of modest size, and a long list lets other requests in between.
_TEXTS_PER_JOB = 64


class EmbeddingOrder(NamedTuple):
    model: str
    texts: Sequence[str]
    truncate: bool = False
    salt: str = ""
    reusable: bool = True


class Embeddings:
    def __init__(
        self,
        registry: Registry,
        router: Router,
        workers: WorkerClient,
        arca: ArcaLink,
        counters: GatewayCounters,
        ttl_s: int | None,
    ) -> None:
        """Without `ttl_s`, nothing is stored."""
        self._registry = registry
        self._router = router
        self._workers = workers
        self._arca = arca
        self._counters = counters
        self._ttl_s = ttl_s

    async def embed(self, order: EmbeddingOrder) -> tuple[list[Embedding], Started]:
        cached = order.reusable and self._ttl_s is not None
        worker, distinct = self._router.next_in_turn(order.model, set()), dict.fromkeys(order.texts)
        found = await self._recall(order, worker, list(distinct)) if cached else {}
        missing = [text for text in distinct if text not in found]
        self._counters.embedding_hits += len(order.texts) - len(missing)
        self._counters.embedding_misses += len(missing)
        for start in range(0, len(missing), _TEXTS_PER_JOB):
            job = EmbeddingJob(tuple(missing[start : start + _TEXTS_PER_JOB]), order.truncate)
            worker, embeddings = await self._compute(order.model, job)
            computed = dict(zip(job.texts, embeddings, strict=True))
            found |= computed
            if cached:
                await self._store(order, worker, computed)
        start_of_reply = Started(("miss" if missing else "hit") if cached else "bypass", worker.id)
        return [found[text] for text in order.texts], start_of_reply

    async def _compute(
        self, model: str, job: EmbeddingJob
    ) -> tuple[Heartbeat, tuple[Embedding, ...]]:
        failover = Failover(self._registry, model)
        while True:
            worker = self._router.next_in_turn(model, failover.excluded)
            try:
                async with contextlib.aclosing(self._workers.run(worker, job)) as events:
                    async for event in events:
                        if isinstance(event, Embedded):
                            return worker, event.embeddings
            except WorkerError as error:
                if not await failover.may_retry(error):
                    raise
                self._counters.retries += 1

    async def _recall(
        self, order: EmbeddingOrder, worker: Heartbeat, texts: list[str]
    ) -> dict[str, Embedding]:
        try:
            async with self._arca.use() as client:
                values = await get_many(client, [_key(order, worker, text) for text in texts])
        except ArcaUnavailableError:
            return {}
        return {
            text: Embedding(value[_HEADER.size :], _HEADER.unpack_from(value)[1])
            for text, value in zip(texts, values, strict=True)
            if value and len(value) % 4 == _HEADER.size % 4 and len(value) > _HEADER.size
            if value[0] == _FORMAT_VERSION
        }

    async def _store(
        self, order: EmbeddingOrder, worker: Heartbeat, computed: dict[str, Embedding]
    ) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                for text, embedding in computed.items():
                    value = _HEADER.pack(_FORMAT_VERSION, embedding.tokens) + embedding.vector
                    pipe.set(_key(order, worker, text), value, ex=self._ttl_s)
                await pipe.execute()


def _key(order: EmbeddingOrder, worker: Heartbeat, text: str) -> str:
    identity = f"{worker.model.fingerprint} {order.truncate} {len(order.salt)} {order.salt}{text}"
    return embedding_key(hashlib.sha256(identity.encode()).hexdigest())
