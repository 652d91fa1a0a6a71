"""Has a model's workers take turns at the jobs that use no KV: embed, rerank and tokenize."""

import contextlib
from typing import TypeVar

from reame.protocol.events import Embedded, Reranked, Tokenized
from reame.protocol.heartbeats import Heartbeat
from reame.protocol.jobs import EncoderJob, Tokenize
from reame.protocol.stats import GatewayCounters
from reame_gateway.routing.failover import Failover
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient, WorkerError

# So that a reply is one line of modest size, and a long list lets other requests in between.
TEXTS_PER_JOB = 64

_Result = TypeVar("_Result", Embedded, Reranked, Tokenized)


class ShortJobs:
    def __init__(
        self, registry: Registry, router: Router, workers: WorkerClient, counters: GatewayCounters
    ) -> None:
        self._registry = registry
        self._router = router
        self._workers = workers
        self._counters = counters

    async def run(
        self, model: str, job: EncoderJob | Tokenize, result: type[_Result]
    ) -> tuple[Heartbeat, _Result]:
        """The worker that did the job, and its result. If one fails, another is tried."""
        async with self._registry.holding(model):
            return await self._run_on_any(model, job, result)

    async def _run_on_any(
        self, model: str, job: EncoderJob | Tokenize, result: type[_Result]
    ) -> tuple[Heartbeat, _Result]:
        failover = Failover(self._registry, model)
        while True:
            worker = self._router.next_in_turn(model, failover.excluded)
            try:
                async with contextlib.aclosing(self._workers.run(worker, job)) as events:
                    async for event in events:
                        if isinstance(event, result):
                            return worker, event
            except WorkerError as error:
                if not await failover.may_retry(error):
                    raise
                self._counters.retries += 1
