"""The routes of OpenAI's API that run a text model, and `/v1/warm`, which takes their fields."""

import functools
from collections.abc import Callable

from aiohttp import web

from reame.errors import Problem
from reame.protocol.jobs import TextJob
from reame_gateway.api.exchange import new_request, reply_stream, reply_whole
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
    def __init__(self, serve: Handler) -> None:
        self._serve = serve

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", self._chat),
            web.post("/v1/completions", self._completion),
            web.post("/v1/warm", self._warm),
        ]

    def error_body(self, problem: Problem) -> Json:
        return error_body(problem)

    async def _chat(self, http: web.Request) -> web.StreamResponse:
        body = decode_body(await http.read(), ChatBody)
        job = parsing.chat_job(body)
        request = _request(http, body, job).but(session_id=body.session_id)
        reply_for = functools.partial(ChatReply, request, job.choices)
        return await _reply(http, body, self._serve(request), reply_for)

    async def _completion(self, http: web.Request) -> web.StreamResponse:
        body = decode_body(await http.read(), CompletionBody)
        jobs = parsing.completion_jobs(body)
        requests, choices = [_request(http, body, job) for job in jobs], jobs[0].choices
        serve = compose([echo] if body.echo else [], self._serve)
        updates = merged(requests, choices, serve) if len(jobs) > 1 else serve(requests[0])
        reply_for = functools.partial(CompletionReply, requests[0], len(jobs) * choices)
        return await _reply(http, body, updates, reply_for)

    async def _warm(self, http: web.Request) -> web.Response:
        def write(answer: Answer) -> Json:
            return {"object": "warm", "model": answer.start.model, "usage": usage(answer.end)}

        body = decode_body(await http.read(), WarmBody)
        request = _request(http, body, parsing.prefill_job(body))
        return await reply_whole(http, self._serve(request), write)


def _request(http: web.Request, body: Body, job: TextJob) -> Request:
    request = new_request(http, job, body.model)
    return request.but(relayed=True) if body.user == RELAY_USER else request


async def _reply(
    http: web.Request,
    body: GenerationBody,
    updates: Updates,
    reply_for: Callable[[str], CompletionReply],
) -> web.StreamResponse:
    if not body.stream:
        return await reply_whole(http, updates, lambda it: reply_for(it.start.model).whole(it))
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    return await reply_stream(http, updates, EventStream(reply_for, with_usage=with_usage))
