"""Answers a line of a batch as its route would, but in the background."""

from typing import NamedTuple

import msgspec
import structlog
from multidict import MultiDict

from reame.batching.openai_format import Url
from reame.batching.result import Result
from reame.errors import RequestError
from reame_gateway.api.exchange import Translate
from reame_gateway.api.json_io import INTERNAL_ERROR, error_body
from reame_gateway.api.openai.dialect import OpenAiDialect
from reame_gateway.api.openai.embedding_routes import EmbeddingRoutes
from reame_gateway.api.responses.dialect import ResponsesDialect
from reame_gateway.api.tokenizer import Tokenizer
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Request, Updates, collect
from reame_gateway.pipeline.stage import Handler
from reame_gateway.response_store import ResponseStore

log = structlog.get_logger()


class _Line(NamedTuple):
    body: bytes
    headers: MultiDict[str]

    async def read(self) -> bytes:
        return self.body


class BatchRows:
    def __init__(
        self,
        serve: Handler,
        embeddings: EmbeddingRoutes,
        responses: ResponseStore,
        tokenizer: Tokenizer,
    ) -> None:
        def in_background(request: Request) -> Updates:
            return serve(request.but(job=msgspec.structs.replace(request.job, background=True)))

        openai = OpenAiDialect(in_background)
        self._embeddings = embeddings
        self._translators: dict[Url, Translate] = {
            "/v1/chat/completions": openai.chat,
            "/v1/completions": openai.completion,
            "/v1/responses": ResponsesDialect(in_background, responses, tokenizer).create,
        }

    async def answer(self, url: Url, body: bytes) -> Result:
        try:
            return Result(200, await self._reply(url, _Line(body, MultiDict())))
        except RequestError as error:
            problem = error.problem
        except Exception:
            log.exception("a batch's request failed")
            problem = INTERNAL_ERROR
        return Result(problem.status, error_body(problem))

    async def _reply(self, url: Url, line: _Line) -> Json:
        if url == "/v1/embeddings":
            reply, _ = await self._embeddings.answer(line)
            return reply
        exchange = await self._translators[url](line)
        return exchange.whole(await collect(exchange.updates))
