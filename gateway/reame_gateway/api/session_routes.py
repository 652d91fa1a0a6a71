"""The routes that make, read, snapshot and erase sessions. A chat request continues one."""

import contextlib

from aiohttp import web

from reame.errors import RequestError
from reame.messages import Job
from reame_gateway.answers import Answers
from reame_gateway.api import parsing
from reame_gateway.api.bodies import SessionBody
from reame_gateway.api.exchange import label, log_end
from reame_gateway.api.replies import json_response, usage
from reame_gateway.message_json import Json, write_message
from reame_gateway.routing.registry import Registry
from reame_gateway.sessions import Session, Sessions, Setting
from reame_gateway.updates import Answer, Order, collect


class SessionRoutes:
    def __init__(self, sessions: Sessions, answers: Answers, registry: Registry) -> None:
        self._sessions = sessions
        self._answers = answers
        self._registry = registry

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/sessions", self._create),
            web.get("/v1/sessions/{id}", self._read),
            web.delete("/v1/sessions/{id}", self._delete),
            web.post("/v1/sessions/{id}/save", self._save),
            web.post("/v1/sessions/{id}/load", self._load),
        ]

    async def _create(self, request: web.Request) -> web.Response:
        body = parsing.decode_body((await request.read()).strip() or b"{}", SessionBody)
        if body.model:
            await self._registry.resolve(body.model)
        messages = parsing.messages(body.messages or [])
        session = await self._sessions.create(messages, Setting(body.model, body.cache_salt or ""))
        return json_response(_describe(session))

    async def _read(self, request: web.Request) -> web.Response:
        return json_response(_describe(await self._sessions.read(request.match_info["id"])))

    async def _delete(self, request: web.Request) -> web.Response:
        await self._sessions.delete(session_id := request.match_info["id"])
        return json_response({"id": session_id, "object": "session", "deleted": True})

    async def _save(self, request: web.Request) -> web.Response:
        return await self._warmed(request, await self._sessions.save(request.match_info["id"]))

    async def _load(self, request: web.Request) -> web.Response:
        return await self._warmed(request, await self._sessions.load(request.match_info["id"]))

    async def _warmed(self, request: web.Request, session: Session) -> web.Response:
        """The messages are safe by now. Without a worker to take their KV, they are only cold."""
        answer = None
        if session.messages:
            with contextlib.suppress(RequestError):
                answer = await self._read_into_worker(session)
        warmth = {"warm": answer is not None, "usage": answer and usage(answer.end)}
        response = json_response(_describe(session) | warmth)
        if answer:
            label(request, response, answer.start)
            log_end(request, answer.end)
        return response

    async def _read_into_worker(self, session: Session) -> Answer:
        setting = session.setting
        job = Job(
            session.messages,
            toolbox=setting.toolbox,
            thinking=setting.thinking,
            salt=setting.salt,
            warm=True,
            snapshot=True,
        )
        order = Order(await self._registry.resolve(setting.model), job)
        return await collect(self._answers.updates(order))


def _describe(session: Session) -> Json:
    return {
        "id": session.id,
        "object": "session",
        "created": session.created,
        "model": session.setting.model,
        "messages": list(map(write_message, session.messages)),
        "saved_messages": session.saved_messages,
    }
