"""The route that sorts documents by their relevance to a query, as Cohere and Jina have it."""

import math
import secrets
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from reame.errors import bad_request
from reame_gateway.api.exchange import in_time
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.message_json import Json
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry


class Document(Struct):
    text: str


class RerankBody(Struct):
    query: str
    documents: Annotated[list[str | Document], Meta(max_length=2048)]
    model: Annotated[str, Meta(max_length=256)] | None = None
    top_n: Annotated[int, Meta(ge=1)] | None = None
    return_documents: bool | None = None


class RerankRoutes:
    def __init__(self, reranker: Reranker, registry: Registry, timeout_s: float) -> None:
        self._reranker = reranker
        self._registry = registry
        self._timeout_s = timeout_s

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/rerank", self._rerank)]

    async def _rerank(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), RerankBody)
        if not body.query.strip():
            raise bad_request("`query` is empty.", "query")
        texts = [each if isinstance(each, str) else each.text for each in body.documents]
        model = await self._registry.resolve(body.model, "rerank")
        async with in_time(self._timeout_s):
            reranked = await self._reranker.score(model, body.query, texts)

        def describe(index: int) -> Json:
            # The logistic function, in a form that cannot overflow.
            relevance = (1 + math.tanh(reranked.scores[index] / 2)) / 2
            document = {"document": {"text": texts[index]}} if body.return_documents else {}
            return {"index": index, "relevance_score": relevance, **document}

        ranking = sorted(range(len(texts)), key=lambda index: -reranked.scores[index])
        return json_response(
            {
                "id": f"rerank-{secrets.token_hex(12)}",
                "model": model,
                "results": list(map(describe, ranking[: body.top_n])),
                "usage": {"prompt_tokens": reranked.tokens, "total_tokens": reranked.tokens},
            }
        )
