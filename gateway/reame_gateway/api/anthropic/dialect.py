"""The routes of Anthropic's Messages API."""

from aiohttp import web

from reame.errors import Problem
from reame.protocol.jobs import Prefill
from reame_gateway.api.anthropic import parsing
from reame_gateway.api.anthropic.bodies import MessagesBody, PromptBody
from reame_gateway.api.anthropic.replies import MessageReply, error_body
from reame_gateway.api.exchange import Exchange, Incoming, answering, new_request
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.tokenizer import Tokenizer
from reame_gateway.message_json import Json
from reame_gateway.pipeline.stage import Handler


class AnthropicDialect:
    prefix = "/v1/messages"

    def __init__(self, serve: Handler, tokenizer: Tokenizer) -> None:
        self._serve = serve
        self._tokenizer = tokenizer

    def routes(self) -> list[web.RouteDef]:
        return [
            answering("/v1/messages", self._message),
            web.post("/v1/messages/count_tokens", self._count_tokens),
        ]

    def error_body(self, problem: Problem) -> Json:
        return error_body(problem)

    async def _message(self, http: Incoming) -> Exchange:
        body = decode_body(await http.read(), MessagesBody)
        job = parsing.answer_job(body)
        # To ask for no tokens is Anthropic's way to warm the cache.
        warming = Prefill(job.prompt, job.salt, constraint=job.constraint)
        request = new_request(http, job if body.max_tokens else warming, body.model)
        reply = MessageReply(request)
        return Exchange(self._serve(request), reply.whole, reply if body.stream else None, reply.id)

    async def _count_tokens(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), PromptBody)
        count = await self._tokenizer.count(body.model, parsing.prompt_job(body))
        return json_response({"input_tokens": count})
