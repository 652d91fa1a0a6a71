"""Decides, for one request, whether a worker's failure is worth a try on another."""

import asyncio

from reame.protocol.events import WORKER_LOST
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.worker_client import UNREACHABLE, WorkerError

# A request that kills its worker must not be passed round the whole fleet.
_MAX_LOSSES = 3
# How long a request whose only worker died waits for that worker's replacement.
_REPLACEMENT_WAIT_S = 30.0
_REPLACEMENT_POLL_S = 0.1


class Failover:
    def __init__(self, registry: Registry, model: str) -> None:
        self._registry = registry
        self._model = model
        self._losses = 0
        self._reconnected = False
        self.excluded: set[str] = set()

    async def may_retry(self, error: WorkerError) -> bool:
        problem, worker = error.problem, error.worker
        self.excluded.add(worker.id)
        if problem.code == "context_length_exceeded":
            self.excluded.update(
                other.id
                for other in self._registry.ready.get(self._model, ())
                if other.model.context_tokens <= worker.model.context_tokens
            )
        elif problem.status != 503:
            return False
        if problem.code in (WORKER_LOST, UNREACHABLE):
            self._registry.suspect(worker)
            self._losses += problem.code == WORKER_LOST
            if problem.code == UNREACHABLE and not (self._has_candidate() or self._reconnected):
                self._reconnected = True  # It may only have closed an idle connection.
                self.excluded.remove(worker.id)
            return self._losses < _MAX_LOSSES and await self._await_candidate()
        return self._has_candidate()

    def _has_candidate(self) -> bool:
        workers = self._registry.ready.get(self._model, ())
        return any(worker.id not in self.excluded for worker in workers)

    async def _await_candidate(self) -> bool:
        for _ in range(int(_REPLACEMENT_WAIT_S / _REPLACEMENT_POLL_S)):
            if self._has_candidate():
                return True
            await asyncio.sleep(_REPLACEMENT_POLL_S)
        return False
