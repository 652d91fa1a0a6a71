"""The routes of Ollama's API that run a model."""

import time
from collections.abc import Sequence

import msgspec
from aiohttp import web

from reame.errors import Problem
from reame.protocol.jobs import Generate
from reame_gateway.api.embedder import Embedder, EmbeddingFields, Vectors
from reame_gateway.api.exchange import Exchange, new_request, reply, report_start
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.ollama import parsing
from reame_gateway.api.ollama.bodies import (
    ChatBody,
    EmbedBody,
    EmbeddingsBody,
    GenerateBody,
    GenerationBody,
)
from reame_gateway.api.ollama.models import ModelRoutes
from reame_gateway.api.ollama.replies import ChatReply, GenerateReply, error_body
from reame_gateway.message_json import Json
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry


class OllamaDialect:
    prefix = "/api/"

    def __init__(self, serve: Handler, embedder: Embedder, registry: Registry) -> None:
        self._serve = serve
        self._embedder = embedder
        self._registry = registry

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/chat", self._chat),
            web.post("/api/generate", self._generate),
            web.post("/api/embed", self._embed),
            web.post("/api/embeddings", self._embed_one),
            *ModelRoutes(self._registry).routes(),
        ]

    def error_body(self, problem: Problem) -> Json:
        return error_body(problem)

    async def _chat(self, http: web.Request) -> web.StreamResponse:
        body = decode_body(await http.read(), ChatBody)
        respond = self._answer if body.messages else self._load
        return await respond(http, body, parsing.chat_job(body), ChatReply)

    async def _generate(self, http: web.Request) -> web.StreamResponse:
        body = decode_body(await http.read(), GenerateBody)
        respond = self._answer if body.prompt or body.suffix else self._load
        return await respond(http, body, parsing.generate_job(body), GenerateReply)

    async def _answer(
        self, http: web.Request, body: GenerationBody, job: Generate, shape: type[GenerateReply]
    ) -> web.StreamResponse:
        request = new_request(http, job, body.model)
        words = shape(request, body.model)
        updates = words.timed(self._serve(request))
        return await reply(http, Exchange(updates, words.whole, words if job.streamed else None))

    async def _load(
        self, http: web.Request, body: GenerationBody, job: Generate, shape: type[GenerateReply]
    ) -> web.StreamResponse:
        """With nothing to answer, a request loads its model, or says that it is done with it."""
        model = await self._registry.describe(body.model)
        is_done = body.keep_alive in (0, "0", "0s", "0m")
        if not is_done:
            await self._registry.resolve(model.name, model.kind)
        words = shape(new_request(http, job, model.name), body.model or model.name)
        return json_response(words.without_answer("unload" if is_done else "load"))

    async def _embed(self, http: web.Request) -> web.Response:
        arrived_ns, body = time.perf_counter_ns(), decode_body(await http.read(), EmbedBody)
        texts = [body.input] if isinstance(body.input, str) and body.input else body.input or []
        vectors, tokens, start = await self._vectors(http, body, texts)
        response = json_response(
            {
                "model": body.model or start.model,
                "embeddings": vectors,
                "total_duration": time.perf_counter_ns() - arrived_ns,
                "load_duration": 0,
                "prompt_eval_count": tokens,
            }
        )
        report_start(http, response, start)
        return response

    async def _embed_one(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), EmbeddingsBody)
        vectors, _, start = await self._vectors(http, body, [body.prompt] if body.prompt else [])
        response = json_response({"embedding": vectors[0] if vectors else []})
        report_start(http, response, start)
        return response

    async def _vectors(
        self, http: web.Request, body: EmbeddingFields, texts: Sequence[str]
    ) -> Vectors:
        """Ollama cuts a long text unless it is told not to."""
        truncate = not body.pool if body.truncate is None else body.truncate
        body = msgspec.structs.replace(body, truncate=truncate)
        return await self._embedder.embed(http, body, texts)
