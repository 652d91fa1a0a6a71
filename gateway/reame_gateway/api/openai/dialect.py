"""The routes of OpenAI's API that run a text model, and `/v1/warm`, which takes their fields."""

import functools

from aiohttp import web

from reame.errors import Problem
from reame.protocol.jobs import TextJob
from reame_gateway.api.exchange import Exchange, Incoming, answering, new_request
from reame_gateway.api.json_io import decode_body, error_body
from reame_gateway.api.openai import parsing
from reame_gateway.api.openai.bodies import Body, ChatBody, CompletionBody, GenerationBody, WarmBody
from reame_gateway.api.openai.prompt_lists import echo, merged
from reame_gateway.api.openai.replies import ChatReply, CompletionReply, usage
from reame_gateway.api.openai.stream import EventStream
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Answer, Request, Updates
from reame_gateway.pipeline.stage import Handler, compose
from reame_gateway.upstream.endpoint import RELAY_USER


class OpenAiDialect:
    prefix = "/"

    def __init__(self, serve: Handler) -> None:
        self._serve = serve

    def routes(self) -> list[web.RouteDef]:
        return [
            answering("/v1/chat/completions", self.chat),
            answering("/v1/completions", self.completion),
            answering("/v1/warm", self._warm),
        ]

    def error_body(self, problem: Problem) -> Json:
        return error_body(problem)

    async def chat(self, http: Incoming) -> Exchange:
        body = decode_body(await http.read(), ChatBody)
        job = parsing.chat_job(body)
        request = _request(http, body, job).but(session_id=body.session_id)
        return _exchange(body, self._serve(request), ChatReply, request, job.choices)

    async def completion(self, http: Incoming) -> Exchange:
        body = decode_body(await http.read(), CompletionBody)
        jobs = parsing.completion_jobs(body)
        requests, choices = [_request(http, body, job) for job in jobs], jobs[0].choices
        serve = compose([echo] if body.echo else [], self._serve)
        updates = merged(requests, choices, serve) if len(jobs) > 1 else serve(requests[0])
        return _exchange(body, updates, CompletionReply, requests[0], len(jobs) * choices)

    async def _warm(self, http: Incoming) -> Exchange:
        def write(answer: Answer) -> Json:
            return {"object": "warm", "model": answer.start.model, "usage": usage(answer.end)}

        body = decode_body(await http.read(), WarmBody)
        request = _request(http, body, parsing.prefill_job(body))
        return Exchange(self._serve(request), write)


def _request(http: Incoming, body: Body, job: TextJob) -> Request:
    request = new_request(http, job, body.model)
    return request.but(relayed=True) if body.user == RELAY_USER else request


def _exchange(
    body: GenerationBody,
    updates: Updates,
    shape: type[CompletionReply],
    request: Request,
    choices: int,
) -> Exchange:
    def whole(answer: Answer) -> Json:
        return reply_for(answer.start.model).whole(answer)

    reply_for = functools.partial(shape, request, choices)
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    stream = EventStream(reply_for, with_usage=with_usage) if body.stream else None
    return Exchange(updates, whole, stream, shape.id_for(request))
