"""The routes that describe the server: its models, its figures and its health."""

import aiohttp
import msgspec
from aiohttp import web

from reame.errors import unavailable
from reame.fleet.arca_link import ArcaLink
from reame.fleet.worker_stats import any_answers
from reame_gateway.api.json_io import json_response, timestamp
from reame_gateway.api.paging import page
from reame_gateway.message_json import Json
from reame_gateway.metrics import Metrics
from reame_gateway.routing.model_host import ServedModel
from reame_gateway.routing.registry import Registry


class StatusRoutes:
    def __init__(
        self, registry: Registry, metrics: Metrics, arca: ArcaLink, http: aiohttp.ClientSession
    ) -> None:
        self._registry = registry
        self._metrics = metrics
        self._arca = arca
        self._http = http

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._models),
            web.get("/v1/models/{name:.+}", self._model),
            web.get("/metrics", self._show_metrics),
            web.get("/health", self._health),
            web.get("/ready", self._ready),
        ]

    async def _models(self, _request: web.Request) -> web.Response:
        models = list(map(_describe, await self._registry.models()))
        return json_response(page(models, has_more=False))

    async def _model(self, request: web.Request) -> web.Response:
        return json_response(_describe(await self._registry.describe(request.match_info["name"])))

    async def _show_metrics(self, request: web.Request) -> web.Response:
        report = await self._metrics.report()
        if "application/json" in request.headers.get("Accept", ""):
            return json_response(msgspec.to_builtins(report))
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(
            body=self._metrics.as_text(report), headers={"Content-Type": content_type}
        )

    async def _health(self, _request: web.Request) -> web.Response:
        workers = sum(map(len, self._registry.ready.values()))
        health: Json = {"status": "ok", "workers": workers, "arca": self._arca.healthy}
        return json_response(health | ({"arca_full": True} if self._arca.full else {}))

    async def _ready(self, _request: web.Request) -> web.Response:
        """The workers are asked, because a dead one's heartbeat outlives it by seconds."""
        registry = self._registry
        if not (registry.standing_by or await any_answers(self._http, registry.default_workers())):
            raise unavailable("no_worker", "No worker is ready to answer.")
        return json_response({"status": "ready"})


def _describe(model: ServedModel) -> Json:
    return {
        "id": model.name,
        "object": "model",
        "created": model.created,
        "owned_by": "reame",
        "kind": model.kind,
        "context_length": model.context_tokens,
        "loaded": model.worker is not None,
        # Anthropic's clients ask the same route, and read these.
        "type": "model",
        "display_name": model.name,
        "created_at": timestamp(model.created),
        "lifecycle": "active",
        "max_input_tokens": model.context_tokens,
    }
