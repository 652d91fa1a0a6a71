"""A bigger model that is in this gateway's own fleet."""

from reame.protocol.jobs import Generate, Prefill
from reame.protocol.prompts import Prompt
from reame_gateway.pipeline.request import Request, collect
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry
from reame_gateway.upstream.protocol import Reply


class FleetUpstream:
    def __init__(self, model: str, registry: Registry, serve: Handler) -> None:
        self._model = model
        self._registry = registry
        self._serve = serve

    @property
    def identity(self) -> list[str]:
        return [self._model, *sorted(self._registry.fingerprints_of(self._model))]

    def serves(self, model: str) -> bool:
        return model == self._model

    async def generate(self, job: Generate, reusable: bool) -> Reply:
        request = Request(job, self._model, reusable=reusable, relayed=True)
        _, texts, end = await collect(self._serve(request))
        return texts, end

    async def prefill(self, prompt: Prompt, salt: str) -> None:
        await collect(self._serve(Request(Prefill(prompt, salt), self._model, relayed=True)))
