"""A gateway's life: put its parts together, serve, and drain."""

import contextlib
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import aiohttp
import structlog

from reame.config.settings import Config, ServerConfig
from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import GATEWAYS
from reame.fleet.presence import Presence
from reame.fleet.room import watch_room
from reame.protocol.heartbeats import GatewayBeat
from reame.protocol.stats import GatewayCounters
from reame.system.allocator import trim_heap_periodically
from reame.system.http import serving
from reame.system.lifecycle import Occupancy, Shutdown, background
from reame.system.network import address_of, listen, require_loopback
from reame.system.version import VERSION
from reame_gateway.api.api_keys import ApiKeys
from reame_gateway.api.app import build_api
from reame_gateway.concierge.catalog import Concierges
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.store import Store
from reame_gateway.embeddings import Embeddings
from reame_gateway.pipeline.assembly import Resources, open_pipeline
from reame_gateway.reranking import Reranker
from reame_gateway.routing.hints import Hints
from reame_gateway.routing.model_host import ModelHost
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.short_jobs import ShortJobs
from reame_gateway.routing.worker_client import WorkerClient

if TYPE_CHECKING:
    from reame_gateway.documents.search import Documents

log = structlog.get_logger()


def bind_gateway(config: ServerConfig) -> socket.socket:
    if not ApiKeys(config).names:
        require_loopback(config.host, "server.api_key (REAME_SERVER_API_KEY)")
        if config.trusted_proxies:
            raise UserError("behind a proxy, anyone could use every route: set server.api_key")
    return listen(config.host, config.port)


async def serve_gateway(
    config: Config, listener: socket.socket, arca_url: str, shutdown: Shutdown
) -> None:
    trim_heap_periodically()
    async with running_gateway(
        config, listener, ArcaLink(arca_url, config.arca.password), shutdown
    ):
        log.info("gateway ready", url=f"http://{address_of(listener)}/v1")
        await shutdown.requested.wait()


class Gateway(NamedTuple):
    """What `reame run` needs of the gateway that it has started."""

    registry: Registry
    concierges: Concierges
    documents: "Documents | None"


@contextlib.asynccontextmanager
async def running_gateway(
    config: Config,
    listener: socket.socket,
    arca: ArcaLink,
    shutdown: Shutdown,
    group: str = "",
    host: ModelHost | None = None,
    documents_folder: Path | None = None,
    runs_batches: bool = True,
) -> AsyncIterator[Gateway]:
    """Serves for the length of the block, then lets the requests in hand finish."""
    gateway_id, counters, occupancy = f"g-{secrets.token_hex(4)}", GatewayCounters(), Occupancy()
    registry, hints = Registry(arca, group, config, host), Hints(arca)
    router = Router(registry, hints, gateway_id, round_robin=config.server.routing == "round-robin")
    presence = Presence(
        arca, GATEWAYS, lambda: GatewayBeat(gateway_id, counters, VERSION, registry.standing_by)
    )

    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(contextlib.aclosing(arca))
        # No limit on connections: the workers' queues are the limit, and say so with a 503.
        http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        workers = WorkerClient(http, gateway_id)
        ttl_s = config.cache.response_ttl_seconds if config.cache.responses else None
        jobs = ShortJobs(registry, router, workers, counters)
        embeddings, reranker = Embeddings(registry, jobs, arca, counters, ttl_s), Reranker(jobs)
        resources = Resources(
            config, arca, http, counters, registry, router, workers, embeddings, reranker
        )
        documents = None
        if documents_folder:
            documents = await enter(_open_documents(documents_folder, resources, ttl_s))
        pipeline = await enter(open_pipeline(resources, documents))
        models = Models(embeddings, reranker, registry, pipeline.upstream, config.concierge)
        concierges = stack.enter_context(contextlib.closing(Concierges(Store(arca), models)))
        api = build_api(gateway_id, resources, pipeline, concierges, occupancy)
        await arca.check()
        await registry.refresh()
        await enter(presence.kept())
        await enter(background(watch_room(arca)))
        await enter(background(registry.follow()))
        await enter(background(hints.publish()))
        await enter(background(api.responses.remove_expired_forever()))
        if runs_batches:
            await enter(background(api.batches.run_forever()))
        site = await enter(serving(api.app, listener))
        yield Gateway(registry, concierges, documents)
        await site.stop()
        await occupancy.drained(shutdown)


def _open_documents(
    root: Path, resources: Resources, ttl_s: int | None
) -> AbstractAsyncContextManager["Documents"]:
    # NumPy and SciPy are loaded only by a gateway that has documents.
    from reame_gateway.documents.encoders import Encoders
    from reame_gateway.documents.folder import Folder
    from reame_gateway.documents.search import Documents

    encoders = Encoders(resources.registry, resources.embeddings, resources.reranker)
    return contextlib.aclosing(Documents(Folder(root, resources.arca, ttl_s), encoders))
