"""The route that runs an embedding model."""

import asyncio
import base64
import struct

from aiohttp import web

from reame.errors import bad_request, timed_out
from reame_gateway.api.exchange import cache_control, report_start
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.openai.bodies import EmbeddingBody
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.routing.registry import Registry

_FLOAT_BYTES = 4


class EmbeddingRoutes:
    def __init__(self, embeddings: Embeddings, registry: Registry, timeout_s: float) -> None:
        self._embeddings = embeddings
        self._registry = registry
        self._timeout_s = timeout_s

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/embeddings", self._embed)]

    async def _embed(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), EmbeddingBody)
        texts = _texts(body)
        model = await self._registry.resolve(body.model, "embedding")
        reusable, salt = cache_control(http).reusable, body.cache_salt or ""
        request = EmbeddingRequest(model, texts, bool(body.truncate), salt, reusable)
        try:
            async with asyncio.timeout(self._timeout_s):
                embeddings, start = await self._embeddings.embed(request)
        except TimeoutError:
            raise timed_out(self._timeout_s) from None
        size = len(embeddings[0].vector) // _FLOAT_BYTES
        if body.dimensions not in (None, size):
            raise bad_request(f"This model's embeddings have {size} dimensions.", "dimensions")

        def encode(vector: bytes) -> object:
            if body.encoding_format == "base64":
                return base64.b64encode(vector).decode()
            return struct.unpack(f"<{size}f", vector)

        data = [
            {"object": "embedding", "index": index, "embedding": encode(embedding.vector)}
            for index, embedding in enumerate(embeddings)
        ]
        tokens = sum(embedding.tokens for embedding in embeddings)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        response = json_response({"object": "list", "data": data, "model": model, "usage": usage})
        report_start(http, response, start)
        return response


def _texts(body: EmbeddingBody) -> list[str]:
    inputs = [body.input] if isinstance(body.input, str) else body.input
    texts = [text for text in inputs if isinstance(text, str)]
    if len(texts) < len(inputs):
        raise bad_request(
            "`input` must be text: token ids from another model's tokenizer would give a wrong "
            "embedding. In LangChain, set check_embedding_ctx_length=False.",
            "input",
        )
    if "" in texts:
        raise bad_request(f"`input[{texts.index('')}]` is empty.", "input")
    return texts
