"""The road to a bigger model that is in this gateway's own fleet."""

from collections.abc import Callable

from reame.messages import Finished, Text
from reame_gateway.routing.registry import Registry
from reame_gateway.updates import Order, Source, collect


class FleetRoad:
    def __init__(self, model: str, registry: Registry, serve: Callable[[Order], Source]) -> None:
        self._model = model
        self._registry = registry
        self._serve = serve

    @property
    def identity(self) -> list[str]:
        return [self._model, *sorted(self._registry.fingerprints_of(self._model))]

    def leads_from(self, model: str) -> bool:
        return model != self._model

    async def ask(self, order: Order) -> tuple[tuple[Text, ...], Finished]:
        model = await self._registry.resolve(self._model)
        _, texts, end = await collect(self._serve(order._replace(model=model, relayed=True)))
        return texts, end

    async def warm(self, order: Order) -> None:
        await self.ask(order)
