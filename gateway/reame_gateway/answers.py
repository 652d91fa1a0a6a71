"""Gets a request its answer the cheapest way: from a twin in flight, from ARCA or a worker."""

import asyncio
import contextlib
import time
from collections.abc import Set
from typing import NamedTuple

import msgspec

from reame.errors import Problem, RequestError
from reame.messages import Accepted, Finished, Job, Text, join_texts
from reame.stats import GatewayCounters
from reame_gateway.exact_cache import ExactCache, StoredAnswer, job_digest
from reame_gateway.flights import Flights, Source
from reame_gateway.routing.failover import Failover
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient
from reame_gateway.updates import Started, Update, WorkerError


class Order(NamedTuple):
    model: str
    job: Job
    streamed: bool
    # False under `Cache-Control: no-cache` or `no-store`.
    reusable: bool


class Answers:
    def __init__(
        self,
        registry: Registry,
        router: Router,
        workers: WorkerClient,
        cache: ExactCache | None,
        counters: GatewayCounters,
        timeout_s: float,
    ) -> None:
        self._registry = registry
        self._router = router
        self._workers = workers
        self._cache = cache
        self._counters = counters
        self._timeout_s = timeout_s
        self.flights = Flights()

    async def updates(self, order: Order) -> Source:
        """Raises RequestError. If a worker fails before the caller has used its text, the answer
        begins again elsewhere, with another Started."""
        deadline = asyncio.get_running_loop().time() + self._timeout_s
        failover, text_sent = Failover(self._registry, order.model), False
        while True:
            try:
                async with contextlib.aclosing(self._attempt(order, failover.excluded)) as updates:
                    while update := await self._next(updates, deadline):
                        text_sent |= order.streamed and isinstance(update, Text)
                        yield update
                return
            except WorkerError as error:
                if text_sent or not await failover.may_retry(error):
                    raise
                self._counters.retries += 1

    async def _next(self, updates: Source, deadline: float) -> Update | None:
        try:
            async with asyncio.timeout_at(deadline):
                return await anext(updates, None)
        except TimeoutError:
            message = f"No answer in {self._timeout_s} seconds (server.timeout_seconds)."
            raise RequestError(Problem(504, "timeout", message)) from None

    def _attempt(self, order: Order, excluded: Set[str]) -> Source:
        if self._cache and order.reusable and order.job.sampling.deterministic:
            return self._shared(order, excluded, self._cache)
        self._counters.exact_bypasses += 1
        return self._compute(order, excluded, None)

    async def _shared(self, order: Order, excluded: Set[str], cache: ExactCache) -> Source:
        digest = job_digest(order.job)
        updates, joined = self.flights.share(
            (order.model, digest), lambda: self._recall_or_compute(order, excluded, cache, digest)
        )
        self._counters.exact_joins += joined
        async with contextlib.aclosing(updates):
            async for update in updates:
                yield _as_reused(update) if joined else update

    async def _recall_or_compute(
        self, order: Order, excluded: Set[str], cache: ExactCache, digest: bytes
    ) -> Source:
        if stored := await cache.get(self._registry.fingerprints_of(order.model), digest):
            self._counters.exact_hits += 1
            self._counters.exact_saved_seconds += stored.seconds
            for update in (Started("hit", stored.worker_id), stored.text, stored.end):
                yield _as_reused(update)
            return
        self._counters.exact_misses += 1
        async with contextlib.aclosing(self._compute(order, excluded, digest)) as updates:
            async for update in updates:
                yield update

    async def _compute(self, order: Order, excluded: Set[str], digest: bytes | None) -> Source:
        started, texts = time.perf_counter(), []
        async with (
            self._router.assign(order.model, order.job, excluded) as ticket,
            contextlib.aclosing(self._workers.generate(ticket.worker, order.job)) as events,
        ):
            while not isinstance(event := await anext(events), Finished):
                if isinstance(event, Accepted):
                    yield Started("miss" if digest else "bypass", ticket.worker.id)
                else:
                    ticket.prompt_read()
                    texts.append(event)
                    yield event
        yield event
        if self._cache and digest and not _cut_by_context(order.job, event):
            seconds = time.perf_counter() - started
            answer = StoredAnswer(join_texts(texts), event, ticket.worker.id, seconds)
            await self._cache.put(ticket.worker.model.fingerprint, digest, answer)


def _as_reused(update: Update) -> Update:
    match update:
        case Started():
            return update._replace(cache="hit")
        case Finished():
            return msgspec.structs.replace(update, cached_tokens=update.prompt_tokens)
        case _:
            return update


def _cut_by_context(job: Job, end: Finished) -> bool:
    """Such an answer depends on the worker's memory: one with more would have gone on."""
    return end.reason == "length" and end.completion_tokens != job.max_tokens
