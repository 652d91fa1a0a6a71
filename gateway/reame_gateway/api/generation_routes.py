"""The routes that run a text model: chat, completions and warming."""

import contextlib

import msgspec
from aiohttp import web

from reame.errors import bad_request
from reame.messages import Finished, Job, Message, ToolCall
from reame_gateway.answers import Answers
from reame_gateway.api import parsing
from reame_gateway.api.bodies import Body, ChatBody, CompletionBody, GenerationBody, WarmBody
from reame_gateway.api.exchange import CacheControl, label, log_end
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.api.replies import ChatDialect, Dialect, json_response, usage
from reame_gateway.api.several import echoing, merged
from reame_gateway.api.stream import SSE_HEADERS, EventStream
from reame_gateway.api.tool_parsing import decode_arguments
from reame_gateway.escalation.endpoint_road import RELAY_HEADER, RELAY_USER
from reame_gateway.routing.registry import Registry
from reame_gateway.sessions import Sessions, Setting
from reame_gateway.updates import Answer, Order, Source, Started, Update, collect


class GenerationRoutes:
    def __init__(self, answers: Answers, registry: Registry, sessions: Sessions) -> None:
        self._answers = answers
        self._registry = registry
        self._sessions = sessions

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/chat/completions", self._chat),
            web.post("/v1/completions", self._completion),
            web.post("/v1/warm", self._warm),
        ]

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        body = parsing.decode_body(await request.read(), ChatBody)
        job = parsing.chat_job(body)
        if body.session_id is not None:
            return await self._continue(request, body, job, body.session_id)
        order = await self._order(request, body, job)
        return await _reply(request, body, self._answers.updates(order), ChatDialect([order]))

    async def _continue(
        self, request: web.Request, body: ChatBody, job: Job, session_id: str
    ) -> web.StreamResponse:
        if job.choices > 1:
            raise bad_request("A session goes on from one answer, so `n` must be 1.", "n")
        if CacheControl.of(request).no_store:
            raise bad_request(
                "A session stores its turns, which `Cache-Control: no-store` forbids."
            )
        session, new = await self._sessions.read(session_id), job.prompt
        assert isinstance(new, tuple)
        salt = session.setting.salt or job.salt
        if job.salt not in ("", salt):
            raise bad_request("This session has another `cache_salt`.", "cache_salt")
        job = msgspec.structs.replace(job, prompt=(*session.messages, *new), salt=salt)
        body.model = body.model or session.setting.model
        # Out of the exact cache, where its text would outlive a DELETE.
        order = (await self._order(request, body, job))._replace(reusable=False)
        dialect = ChatDialect([order])

        async def recorded() -> Source:
            heard: list[Update] = []
            async with contextlib.aclosing(self._answers.updates(order)) as updates:
                async for update in updates:
                    heard.append(update)
                    if isinstance(update, Finished):
                        setting = Setting(body.model, salt, job.toolbox, job.thinking)
                        turn = (*new, _as_message(Answer.of(heard), dialect))
                        await self._sessions.extend(session_id, turn, setting)
                    yield update

        return await _reply(request, body, recorded(), dialect)

    async def _completion(self, request: web.Request) -> web.StreamResponse:
        body = parsing.decode_body(await request.read(), CompletionBody)
        orders = [await self._order(request, body, job) for job in parsing.completion_jobs(body)]

        def serve(order: Order) -> Source:
            updates = self._answers.updates(order)
            return echoing(order, updates) if body.echo else updates

        updates = merged(orders, serve) if len(orders) > 1 else serve(orders[0])
        return await _reply(request, body, updates, Dialect(orders))

    async def _warm(self, request: web.Request) -> web.Response:
        body = parsing.decode_body(await request.read(), WarmBody)
        order = await self._order(request, body, parsing.warm_job(body))
        if order.job.no_store:
            raise bad_request("Warming stores the prompt, which `Cache-Control: no-store` forbids.")
        start, _, end = await self._answers.warm(order)
        response = json_response({"object": "warm", "model": order.model, "usage": usage(end)})
        label(request, response, start)
        log_end(request, end)
        return response

    async def _order(self, request: web.Request, body: Body, job: Job) -> Order:
        control = CacheControl.of(request)
        model = request[LOG_FIELDS]["model"] = await self._registry.resolve(body.model)
        relayed = RELAY_HEADER in request.headers or body.user == RELAY_USER
        job = msgspec.structs.replace(job, no_store=control.no_store)
        return Order(model, job, control.reusable, relayed)


async def _reply(
    request: web.Request, body: GenerationBody, updates: Source, dialect: Dialect
) -> web.StreamResponse:
    response: web.StreamResponse
    if not body.stream:
        answer = await collect(updates)
        response = json_response(dialect.whole(answer))
        label(request, response, answer.start)
        log_end(request, answer.end)
        return response
    async with contextlib.aclosing(updates):
        # Whatever is wrong with the request is raised here, while it can still be a status code.
        start = await anext(updates)
        assert isinstance(start, Started)
        response = web.StreamResponse(headers=SSE_HEADERS)
        label(request, response, start)
        await response.prepare(request)
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        log_end(request, await EventStream(response, dialect, with_usage=with_usage).relay(updates))
    return response


def _as_message(answer: Answer, dialect: ChatDialect) -> Message:
    (text,) = answer.texts
    calls = (
        ToolCall(dialect.call_id(0, call.index), call.name, decode_arguments(call.arguments))
        for call in text.calls
    )
    return Message("assistant", text.text, tool_calls=tuple(calls))
