"""The models that tasks can call on."""

import contextlib
import math
import time

from reame.config.settings import Config
from reame.errors import RequestError
from reame.protocol.stats import GatewayCounters
from reame_gateway.embeddings import Embeddings
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry
from reame_gateway.upstream.protocol import Upstream

# Starting a worker may mean a download, so one that failed is not tried for every refit.
_RETRY_S = 60.0


class Models:
    def __init__(
        self,
        serve: Handler,
        upstream: Upstream | None,
        embeddings: Embeddings,
        registry: Registry,
        config: Config,
        counters: GatewayCounters,
    ) -> None:
        self.serve, self.upstream, self.embeddings = serve, upstream, embeddings
        self.counters = counters
        self.upstream_timeout_s = config.escalation.timeout_seconds
        self._registry = registry
        self._wanted = config.tasks.embedding_models
        self._failed_at: dict[str, float] = {}

    async def embedders(self) -> tuple[list[str], list[str]]:
        """The configured embedding models that are served, or else any; and a warning if none."""
        served = [name for wanted in self._wanted if (name := await self._resolve(wanted))]
        if not served and (default := await self._resolve("")):
            served = [default]
        warning = "No embedding model is running, so rows are compared by their spelling alone."
        return list(dict.fromkeys(served)), [] if served else [warning]

    def embedder_versions(self) -> frozenset[str]:
        """Changes when an embedding model comes or goes, or its vectors change."""
        workers = (each for own in self._registry.ready.values() for each in own)
        return frozenset(it.model.fingerprint for it in workers if it.model.kind == "embedding")

    async def _resolve(self, name: str) -> str | None:
        may_retry = time.monotonic() - self._failed_at.get(name, -math.inf) > _RETRY_S
        if may_retry or name in self._registry.ready or (not name and self.embedder_versions()):
            with contextlib.suppress(RequestError):
                return await self._registry.resolve(name, "embedding")
            self._failed_at[name] = time.monotonic()
        return None
