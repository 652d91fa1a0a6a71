"""The route that runs an embedding model."""

import base64
import struct

from aiohttp import web

from reame.errors import bad_request
from reame_gateway.api.embedder import Embedder, Vector
from reame_gateway.api.exchange import Incoming, report_start
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.openai.bodies import EmbeddingBody
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Started


class EmbeddingRoutes:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/embeddings", self._reply)]

    async def answer(self, http: Incoming) -> tuple[Json, Started]:
        body = decode_body(await http.read(), EmbeddingBody)
        vectors, tokens, start = await self._embedder.embed(http, body, _texts(body))
        encode = _base64 if body.encoding_format == "base64" else list
        data = [
            {"object": "embedding", "index": index, "embedding": encode(vector)}
            for index, vector in enumerate(vectors)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": start.model, "usage": usage}, start

    async def _reply(self, http: web.Request) -> web.Response:
        body, start = await self.answer(http)
        response = json_response(body)
        report_start(http, response, start)
        return response


def _base64(vector: Vector) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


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
