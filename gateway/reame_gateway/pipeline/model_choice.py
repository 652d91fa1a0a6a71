"""The stage that turns the client's `model`, or its absence, into a model that is served."""

import contextlib

from reame_gateway.pipeline.request import Request, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry


class ModelChoice:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    async def __call__(self, request: Request, rest: Handler) -> Updates:
        model = await self._registry.resolve(request.model)
        async with contextlib.aclosing(rest(request.but(model=model))) as updates:
            async for update in updates:
                yield update
