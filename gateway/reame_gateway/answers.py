"""Gets a request its answer the cheapest way: from a twin in flight, from ARCA or a worker."""

import asyncio
import contextlib
import time
from collections.abc import Set
from typing import TYPE_CHECKING

import msgspec

from reame.errors import timed_out
from reame.messages import Accepted, Finished, Text
from reame.stats import GatewayCounters
from reame_gateway.escalation.policy import Escalation
from reame_gateway.exact_cache import ExactCache, StoredAnswer, job_digest
from reame_gateway.flights import Flights
from reame_gateway.routing.failover import Failover
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient
from reame_gateway.updates import Answer, Order, Source, Started, Update, WorkerError, collect

if TYPE_CHECKING:
    from reame_gateway.semantic_cache import SemanticCache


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
        # Set afterwards, since its road may lead back here.
        self.escalation: Escalation | None = None
        self.semantic: SemanticCache | None = None

    async def warm(self, order: Order) -> Answer:
        answer = await collect(self.updates(order))
        # Only now: on a shared box, the two would take each other's cores.
        if self.escalation and self.escalation.covers(order):
            self.escalation.warm(order)
        return answer

    async def updates(self, order: Order) -> Source:
        """Raises RequestError. If a worker fails before the caller has used its text, the answer
        begins again elsewhere, with another Started."""
        deadline = asyncio.get_running_loop().time() + self._timeout_s
        failover, text_sent = Failover(self._registry, order.model), False
        while True:
            try:
                async with contextlib.aclosing(self._attempt(order, failover.excluded)) as updates:
                    while update := await self._next(updates, deadline):
                        text_sent |= order.job.streamed and isinstance(update, Text)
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
            raise timed_out(self._timeout_s) from None

    def _attempt(self, order: Order, excluded: Set[str]) -> Source:
        if self._cache and order.reusable and order.job.sampling.deterministic:
            return self._shared(order, excluded, self._cache)
        self._counters.exact_bypasses += 1
        return self._settle(order, excluded)

    async def _shared(self, order: Order, excluded: Set[str], cache: ExactCache) -> Source:
        digest = job_digest(order.job, self._policy(order))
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
        fingerprints, probe = self._registry.fingerprints_of(order.model), None
        stored = await cache.get(fingerprints, digest)
        # A relayed order is Reame's own question, where a near miss would be a wrong choice.
        semantic = None if stored or order.relayed else self.semantic
        if semantic and (probe := await semantic.probe(order, self._policy(order))):
            similar = await semantic.nearest(probe)
            stored = await cache.get(fingerprints, similar) if similar else None
        if stored:
            self._counters.exact_hits += probe is None
            self._counters.semantic_hits += probe is not None
            self._counters.exact_saved_seconds += stored.seconds
            start = Started("semantic" if probe else "hit", stored.worker_id)
            for update in Answer(start, stored.texts, stored.end).updates:
                yield _as_reused(update)
            return
        self._counters.exact_misses += 1
        started, heard = time.perf_counter(), []
        async with contextlib.aclosing(self._settle(order, excluded)) as updates:
            async for update in updates:
                heard.append(update)
                yield update._replace(cache="miss") if isinstance(update, Started) else update
        start, texts, end = Answer.of(heard)
        if _is_lasting(end):
            answer = StoredAnswer(texts, end, start.worker_id, time.perf_counter() - started)
            await cache.put(start.fingerprint, digest, answer)
            if semantic and probe:
                await semantic.remember(probe, digest)

    def _escalation_for(self, order: Order) -> Escalation | None:
        applies = self.escalation and not order.job.warm and self.escalation.covers(order)
        return self.escalation if applies else None

    def _policy(self, order: Order) -> bytes:
        escalation = self._escalation_for(order)
        return escalation.identity if escalation else b""

    def _settle(self, order: Order, excluded: Set[str]) -> Source:
        if escalation := self._escalation_for(order):
            held_back = order._replace(job=msgspec.structs.replace(order.job, streamed=False))
            return escalation.review(order, self._compute(held_back, excluded))
        return self._compute(order, excluded)

    async def _compute(self, order: Order, excluded: Set[str]) -> Source:
        async with (
            self._router.assign(order.model, order.job, excluded) as ticket,
            contextlib.aclosing(self._workers.run(ticket.worker, order.job)) as events,
        ):
            while not isinstance(event := await anext(events), Finished):
                if isinstance(event, Accepted):
                    yield Started("bypass", ticket.worker.id, ticket.worker.model.fingerprint)
                elif isinstance(event, Text):
                    ticket.prompt_read()
                    yield event
        yield event


def _as_reused(update: Update) -> Update:
    match update:
        case Started(cache="miss"):
            return update._replace(cache="hit")
        case Finished():
            return msgspec.structs.replace(update, cached_tokens=update.prompt_tokens)
        case _:
            return update


def _is_lasting(end: Finished) -> bool:
    """Not if the bigger model failed this time, or the context cut the answer short: a worker with
    more memory would have gone on."""
    return end.escalated is not False and not end.cut_by_context
