"""A gateway's life: put its parts together, serve, and drain."""

import contextlib
import secrets
import socket
from collections.abc import AsyncIterator

import aiohttp
import structlog
from aiohttp import web

from reame.arca_link import ArcaLink
from reame.config import Config, ServerConfig
from reame.errors import UserError
from reame.fleet import GATEWAYS, GatewayBeat
from reame.http import serving
from reame.lifecycle import Occupancy, Shutdown, background
from reame.network import address_of, listen, require_secret
from reame.presence import Presence
from reame.stats import GatewayCounters
from reame_gateway.answers import Answers
from reame_gateway.api.concierge_routes import ConciergeRoutes
from reame_gateway.api.embedding_routes import EmbeddingRoutes
from reame_gateway.api.generation_routes import GenerationRoutes
from reame_gateway.api.guard import Guard
from reame_gateway.api.middleware import Envelope
from reame_gateway.api.pages import page_routes
from reame_gateway.api.session_routes import SessionRoutes
from reame_gateway.api.status_routes import StatusRoutes
from reame_gateway.api.visitors import Visitors
from reame_gateway.concierge.desks import Desks
from reame_gateway.concierge.helpers import Helpers
from reame_gateway.concierge.store import Store
from reame_gateway.embeddings import Embeddings
from reame_gateway.escalation.endpoint_road import EndpointRoad
from reame_gateway.escalation.fleet_road import FleetRoad
from reame_gateway.escalation.policy import Escalation, compile_trigger
from reame_gateway.exact_cache import ExactCache
from reame_gateway.metrics import Metrics
from reame_gateway.routing.hints import Hints
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient
from reame_gateway.sessions import Sessions

log = structlog.get_logger()


def bind_gateway(config: ServerConfig) -> socket.socket:
    require_secret(config.host, config.api_key, "server.api_key (REAME_SERVER_API_KEY)")
    if config.trusted_proxies and not config.api_key:
        raise UserError("behind a proxy, anyone could use every route: set server.api_key")
    return listen(config.host, config.port)


async def serve_gateway(
    config: Config, listener: socket.socket, arca_url: str, shutdown: Shutdown
) -> None:
    async with running_gateway(
        config, listener, ArcaLink(arca_url, config.arca.password), shutdown
    ):
        log.info("gateway ready", url=f"http://{address_of(listener)}/v1")
        await shutdown.requested.wait()


@contextlib.asynccontextmanager
async def running_gateway(
    config: Config, listener: socket.socket, arca: ArcaLink, shutdown: Shutdown, group: str = ""
) -> AsyncIterator[tuple[Registry, Desks]]:
    """Serves for the length of the block, then lets the requests in hand finish."""
    server, gateway_id = config.server, f"g-{secrets.token_hex(4)}"
    counters, occupancy = GatewayCounters(), Occupancy()
    registry, hints = Registry(arca, group, config), Hints(arca)
    router = Router(registry, hints, gateway_id, round_robin=server.routing == "round-robin")
    ttl_s = config.cache.response_ttl_seconds if config.cache.responses else None
    cache = ExactCache(arca, ttl_s) if ttl_s else None
    presence = Presence(arca, GATEWAYS, lambda: GatewayBeat(gateway_id, counters))

    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        await enter(contextlib.aclosing(arca))
        # No limit on connections: the workers' queues are the limit, and say so with a 503.
        http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        workers, metrics = WorkerClient(http, gateway_id), Metrics(counters, registry, http)
        answers = Answers(registry, router, workers, cache, counters, server.timeout_seconds)
        answers.escalation = _escalation(config, registry, answers, http, counters)
        if answers.escalation:
            stack.push_async_callback(answers.escalation.aclose)
        sessions = Sessions(arca)
        embeddings = Embeddings(registry, router, workers, arca, counters, ttl_s)
        if ttl_s and config.cache.semantic:
            from reame_gateway.semantic_cache import SemanticCache

            threshold = config.cache.semantic_threshold
            answers.semantic = SemanticCache(arca, embeddings, registry, threshold, ttl_s)
        helpers = Helpers(answers, embeddings, registry, config.concierge.model_timeout_seconds)
        desks = stack.enter_context(contextlib.closing(Desks(Store(arca), helpers)))
        guard = Guard(server, Visitors(desks, config))
        app = web.Application(
            middlewares=[Envelope(guard, metrics, occupancy).handle],
            client_max_size=server.max_request_size_mb << 20,
        )
        app.add_routes(GenerationRoutes(answers, registry, sessions).table())
        app.add_routes(SessionRoutes(sessions, answers, registry).table())
        app.add_routes(EmbeddingRoutes(embeddings, registry, server.timeout_seconds).table())
        app.add_routes(ConciergeRoutes(desks).table())
        app.add_routes(StatusRoutes(registry, metrics, arca).table())
        app.add_routes(page_routes())
        app.on_response_prepare.append(guard.add_cors_headers)
        await arca.check()
        await registry.refresh()
        await enter(presence.kept())
        await enter(background(registry.follow()))
        await enter(background(hints.publish()))
        stack.push_async_callback(answers.flights.landed)
        site = await enter(serving(app, listener))
        yield registry, desks
        await site.stop()
        await occupancy.drained(shutdown)


def _escalation(
    config: Config,
    registry: Registry,
    answers: Answers,
    http: aiohttp.ClientSession,
    counters: GatewayCounters,
) -> Escalation | None:
    settings, trigger = config.escalation, compile_trigger(config.escalation)
    if settings.endpoint:
        return Escalation(EndpointRoad(settings, http), trigger, config, counters)
    if settings.model_id:
        road = FleetRoad(settings.model_id, registry, answers.updates)
        return Escalation(road, trigger, config, counters)
    return None
