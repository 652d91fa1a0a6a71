"""The routes."""

import contextlib
from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

from reame.arca_link import ArcaLink
from reame.errors import Problem, bad_request
from reame.fleet import Heartbeat
from reame.messages import Finished, Job, Text, join_texts
from reame_gateway.answers import Answers, Order
from reame_gateway.api import parsing
from reame_gateway.api.bodies import Body, ChatBody, CompletionBody, GenerationBody, WarmBody
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.api.replies import ChatDialect, Dialect, Json, json_response, usage
from reame_gateway.api.stream import SSE_HEADERS, EventStream
from reame_gateway.metrics import Metrics
from reame_gateway.routing.registry import Registry
from reame_gateway.updates import Started, Update


class Routes:
    def __init__(
        self, answers: Answers, registry: Registry, metrics: Metrics, arca: ArcaLink
    ) -> None:
        self._answers = answers
        self._registry = registry
        self._metrics = metrics
        self._arca = arca

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", self._chat),
            web.post("/v1/completions", self._completion),
            web.post("/v1/warm", self._warm),
            web.get("/v1/models", self._models),
            web.get("/v1/models/{name:.+}", self._model),
            web.get("/metrics", self._show_metrics),
            web.get("/health", self._health),
        ]

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        body = parsing.decode_body(await request.read(), ChatBody)
        return await self._generate(request, body, parsing.chat_job(body), ChatDialect)

    async def _completion(self, request: web.Request) -> web.StreamResponse:
        body = parsing.decode_body(await request.read(), CompletionBody)
        return await self._generate(request, body, parsing.completion_job(body), Dialect)

    async def _warm(self, request: web.Request) -> web.Response:
        body = parsing.decode_body(await request.read(), WarmBody)
        order = await self._order(request, body, parsing.warm_job(body), streamed=False)
        if order.job.no_store:
            raise bad_request("Warming stores the prompt, which `Cache-Control: no-store` forbids.")
        start, _, end = await _collect(self._answers.updates(order))
        response = json_response({"object": "warm", "model": order.model, "usage": usage(end)})
        _label(request, response, start)
        _log_end(request, end)
        return response

    async def _generate(
        self, request: web.Request, body: GenerationBody, job: Job, dialect: type[Dialect]
    ) -> web.StreamResponse:
        order = await self._order(request, body, job, streamed=bool(body.stream))
        async with contextlib.aclosing(self._answers.updates(order)) as updates:
            if order.streamed:
                with_usage = bool(body.stream_options and body.stream_options.include_usage)
                return await _stream(request, updates, dialect(order.model), with_usage)
            start, text, end = await _collect(updates)
        response = json_response(dialect(order.model).whole(text, end))
        _label(request, response, start)
        _log_end(request, end)
        return response

    async def _order(self, request: web.Request, body: Body, job: Job, *, streamed: bool) -> Order:
        header = ",".join(request.headers.getall("Cache-Control", ()))
        directives = {directive.strip().lower() for directive in header.split(",")}
        if "no-store" in directives:
            job = msgspec.structs.replace(job, no_store=True)
        model = request[LOG_FIELDS]["model"] = await self._registry.resolve(body.model)
        return Order(model, job, streamed, reusable=not directives & {"no-cache", "no-store"})

    async def _models(self, _request: web.Request) -> web.Response:
        await self._registry.require_ready()
        models = [_describe(workers[0]) for workers in self._registry.ready.values()]
        return json_response({"object": "list", "data": models})

    async def _model(self, request: web.Request) -> web.Response:
        name = await self._registry.resolve(request.match_info["name"])
        return json_response(_describe(self._registry.workers_of(name)[0]))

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
        return json_response({"status": "ok", "workers": workers, "arca": self._arca.healthy})


async def _collect(updates: AsyncIterator[Update]) -> tuple[Started, Text, Finished]:
    texts: list[Text] = []
    async for update in updates:
        match update:
            case Started():  # A second one means that the answer began again elsewhere.
                start, texts = update, []
            case Text():
                texts.append(update)
            case Finished():
                end = update
    return start, join_texts(texts), end


async def _stream(
    request: web.Request, updates: AsyncIterator[Update], dialect: Dialect, with_usage: bool
) -> web.StreamResponse:
    # Whatever is wrong with the request is raised here, while it can still be a status code.
    start = await anext(updates)
    assert isinstance(start, Started)
    response = web.StreamResponse(headers=SSE_HEADERS)
    _label(request, response, start)
    await response.prepare(request)
    _log_end(request, await EventStream(response, dialect, with_usage=with_usage).relay(updates))
    return response


def _label(request: web.Request, response: web.StreamResponse, start: Started) -> None:
    response.headers.update({"X-Reame-Cache": start.cache, "X-Reame-Worker": start.worker_id})
    request[LOG_FIELDS].update(cache=start.cache, worker=start.worker_id)


def _log_end(request: web.Request, end: Finished | Problem) -> None:
    fields = {"error": end.code} if isinstance(end, Problem) else msgspec.structs.asdict(end)
    request[LOG_FIELDS].update(fields)


def _describe(worker: Heartbeat) -> Json:
    return {
        "id": worker.model.name,
        "object": "model",
        "created": worker.started_at,
        "owned_by": "reame",
        "context_length": worker.model.context_tokens,
    }
