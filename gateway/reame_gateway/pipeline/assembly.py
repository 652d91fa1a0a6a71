"""Lists the stages that a request passes, in their order."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

import aiohttp

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.protocol.stats import GatewayCounters
from reame.system.lifecycle import background
from reame_gateway.embeddings import Embeddings
from reame_gateway.pipeline.answer_store import AnswerStore, job_digest
from reame_gateway.pipeline.deadline import Deadline
from reame_gateway.pipeline.dispatch import Dispatch
from reame_gateway.pipeline.escalation import Escalation, compile_trigger
from reame_gateway.pipeline.exact_cache import ExactCache, count_bypasses
from reame_gateway.pipeline.model_choice import ModelChoice
from reame_gateway.pipeline.request import Request, Updates
from reame_gateway.pipeline.retries import Retries
from reame_gateway.pipeline.session_turns import SessionTurns
from reame_gateway.pipeline.single_flight import SingleFlight
from reame_gateway.pipeline.stage import Handler, Stage, compose
from reame_gateway.pipeline.task_chat import TaskChat
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.router import Router
from reame_gateway.routing.worker_client import WorkerClient
from reame_gateway.sessions.store import SessionStore
from reame_gateway.tasks.catalog import Tasks
from reame_gateway.tasks.models import Models
from reame_gateway.tasks.store import TaskStore
from reame_gateway.upstream.endpoint import EndpointUpstream
from reame_gateway.upstream.fleet import FleetUpstream
from reame_gateway.upstream.protocol import Upstream

if TYPE_CHECKING:
    from reame_gateway.documents.search import Documents


class Resources(NamedTuple):
    """What the stages and the routes are built from."""

    config: Config
    arca: ArcaLink
    http: aiohttp.ClientSession
    counters: GatewayCounters
    registry: Registry
    router: Router
    workers: WorkerClient
    embeddings: Embeddings
    reranker: Reranker


class Pipeline(NamedTuple):
    serve: Handler
    # The escalation model, for those who ask it directly.
    upstream: Upstream | None
    tasks: Tasks


@contextlib.asynccontextmanager
async def open_pipeline(
    resources: Resources, documents: "Documents | None"
) -> AsyncIterator[Pipeline]:
    config, registry, counters = resources.config, resources.registry, resources.counters
    trigger = compile_trigger(config.escalation)

    def reenter(request: Request) -> Updates:
        """Tasks and escalation ask the fleet's models through this same pipeline."""
        return serve(request)

    upstream = _upstream(resources, reenter)
    models = Models(reenter, upstream, resources.embeddings, registry, config, counters)
    tasks = Tasks(TaskStore(resources.arca), models)
    escalation = Escalation(upstream, trigger, config, counters) if upstream else None

    def digest_of(request: Request) -> bytes:
        return job_digest(request.job, escalation.identity(request) if escalation else b"")

    answers = AnswerStore(resources.arca, registry, config.cache.response_ttl_seconds, digest_of)
    flights, caching = SingleFlight(digest_of, counters), config.cache.responses
    stages: list[Stage | None] = [
        Deadline(config.server.timeout_seconds),
        SessionTurns(SessionStore(resources.arca)),
        TaskChat(tasks),
        _document_chat(documents) if documents else None,
        ModelChoice(registry),
        Retries(registry, counters),
        flights if caching else None,
        ExactCache(answers, counters) if caching else count_bypasses(counters),
        _semantic_cache(resources, answers) if caching and config.cache.semantic else None,
        escalation,
    ]
    dispatch = Dispatch(registry, resources.router, resources.workers)
    serve = compose(list(filter(None, stages)), dispatch)
    try:
        async with background(tasks.close_deleted()):
            yield Pipeline(serve, upstream, tasks)
    finally:
        await tasks.aclose()
        await flights.drain()
        if escalation:
            await escalation.aclose()


def _upstream(resources: Resources, serve: Handler) -> Upstream | None:
    settings = resources.config.escalation
    if settings.endpoint:
        return EndpointUpstream(settings, resources.http)
    if settings.model_id:
        return FleetUpstream(settings.model_id, resources.registry, serve)
    return None


def _document_chat(documents: "Documents") -> Stage:
    from reame_gateway.pipeline.document_chat import DocumentChat

    return DocumentChat(documents)


def _semantic_cache(resources: Resources, answers: AnswerStore) -> Stage:
    # Imported here, since a gateway without it needs none of its libraries.
    from reame_gateway.pipeline.semantic_cache import SemanticCache

    return SemanticCache(
        resources.arca,
        answers,
        resources.embeddings,
        resources.reranker,
        resources.registry,
        resources.config.cache,
        resources.counters,
    )
