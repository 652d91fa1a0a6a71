"""The end of the pipeline: sends the job to the worker that should answer it soonest."""

import contextlib

from reame.protocol.events import Accepted, Finished, Text
from reame_gateway.pipeline.request import Request, Started, Updates
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient


class Dispatch:
    def __init__(self, registry: Registry, router: Router, workers: WorkerClient) -> None:
        self._registry = registry
        self._router = router
        self._workers = workers

    async def __call__(self, request: Request) -> Updates:
        model, job = request.model, request.job
        async with (
            self._registry.holding(model),
            self._router.assign(model, job, request.excluded_workers) as assignment,
            contextlib.aclosing(self._workers.run(worker := assignment.worker, job)) as events,
        ):
            while not isinstance(event := await anext(events), Finished):
                if isinstance(event, Accepted):
                    fingerprint = worker.model.fingerprint
                    yield Started(model, "bypass", worker.id, fingerprint, event.loosened)
                elif isinstance(event, Text):
                    assignment.prompt_read()
                    yield event
        # After the block, so that the router already counts the worker as free.
        yield event
