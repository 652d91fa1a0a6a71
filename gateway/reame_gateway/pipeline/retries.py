"""The stage that starts a request again on another worker when its own fails.

It stands before the sharing of identical requests, because each client decides for itself: one
that has been streamed some text cannot begin again, while the others can.
"""

import contextlib

from reame.protocol.events import Text
from reame.protocol.stats import GatewayCounters
from reame_gateway.pipeline.request import Request, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.failover import Failover
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.worker_client import WorkerError


class Retries:
    def __init__(self, registry: Registry, counters: GatewayCounters) -> None:
        self._registry = registry
        self._counters = counters

    async def __call__(self, request: Request, rest: Handler) -> Updates:
        failover, text_sent = Failover(self._registry, request.model), False
        while True:
            attempt = request.but(excluded_workers=frozenset(failover.excluded))
            try:
                async with contextlib.aclosing(rest(attempt)) as updates:
                    async for update in updates:
                        text_sent |= request.streamed and isinstance(update, Text)
                        yield update
                return
            except WorkerError as error:
                if text_sent or not await failover.may_retry(error):
                    raise
                self._counters.retries += 1
