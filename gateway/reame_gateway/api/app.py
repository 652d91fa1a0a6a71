"""Lists the dialects and the other routes, and makes the web application of them."""

from typing import NamedTuple

from aiohttp import web

from reame.system.lifecycle import Occupancy
from reame_gateway.api.anthropic.dialect import AnthropicDialect
from reame_gateway.api.batch_routes import BatchRoutes
from reame_gateway.api.batch_rows import BatchRows
from reame_gateway.api.concierge_routes import ConciergeRoutes
from reame_gateway.api.dialect import Dialect
from reame_gateway.api.embedder import Embedder
from reame_gateway.api.file_routes import FileRoutes
from reame_gateway.api.guard import Guard
from reame_gateway.api.middleware import Middleware
from reame_gateway.api.ollama.dialect import OllamaDialect
from reame_gateway.api.openai.dialect import OpenAiDialect
from reame_gateway.api.openai.embedding_routes import EmbeddingRoutes
from reame_gateway.api.pages import page_routes
from reame_gateway.api.rerank_routes import RerankRoutes
from reame_gateway.api.responses.dialect import ResponsesDialect
from reame_gateway.api.session_routes import SessionRoutes
from reame_gateway.api.status_routes import StatusRoutes
from reame_gateway.api.table_routes import table_routes
from reame_gateway.api.task_routes import TaskRoutes
from reame_gateway.api.token_routes import TokenRoutes
from reame_gateway.api.tokenizer import Tokenizer
from reame_gateway.api.visitors import Visitors
from reame_gateway.batches.runner import BatchRunner
from reame_gateway.concierge.catalog import Concierges
from reame_gateway.metrics import Metrics
from reame_gateway.pipeline.assembly import Pipeline, Resources
from reame_gateway.response_store import ResponseStore
from reame_gateway.routing.short_jobs import ShortJobs
from reame_gateway.sessions.store import SessionStore


class Api(NamedTuple):
    app: web.Application
    # These two have work to do between requests.
    batches: BatchRunner
    responses: ResponseStore


def build_api(
    gateway_id: str,
    resources: Resources,
    pipeline: Pipeline,
    concierges: Concierges,
    occupancy: Occupancy,
) -> Api:
    config, arca, registry = resources.config, resources.arca, resources.registry
    serve, timeout_s = pipeline.serve, config.server.timeout_seconds
    guard = Guard(config.server, Visitors(concierges, config))
    metrics = Metrics(
        gateway_id, resources.counters, guard.keys.names, registry, arca, resources.http
    )
    embedder = Embedder(resources.embeddings, registry, timeout_s)
    jobs = ShortJobs(registry, resources.router, resources.workers, resources.counters)
    tokenizer = Tokenizer(jobs, registry, timeout_s)
    embeddings = EmbeddingRoutes(embedder)
    responses = ResponseStore(arca, config.server.stored_response_days)
    runner = BatchRunner(arca, registry, BatchRows(serve, embeddings, responses, tokenizer).answer)
    dialects: list[Dialect] = [
        OpenAiDialect(serve),
        ResponsesDialect(serve, responses, tokenizer),
        AnthropicDialect(serve, tokenizer),
        OllamaDialect(serve, embedder, registry),
    ]
    routes = [
        *(route for dialect in dialects for route in dialect.routes()),
        *embeddings.routes(),
        *FileRoutes(runner.files, runner.batches).routes(),
        *BatchRoutes(runner).routes(),
        *TokenRoutes(tokenizer).routes(),
        *RerankRoutes(resources.reranker, registry, timeout_s).routes(),
        *SessionRoutes(SessionStore(arca), serve, registry).routes(),
        *TaskRoutes(pipeline.tasks, timeout_s).routes(),
        *ConciergeRoutes(concierges).routes(),
        *StatusRoutes(registry, metrics, arca, resources.http).routes(),
        *page_routes(),
        *table_routes(),
    ]
    middleware = Middleware(guard, dialects, metrics, occupancy)
    app = web.Application(
        middlewares=[middleware.handle],
        client_max_size=config.server.max_request_size_mb << 20,
    )
    app.add_routes(routes)
    app.on_response_prepare.extend([guard.add_cors_headers, middleware.add_request_id])
    return Api(app, runner, responses)
