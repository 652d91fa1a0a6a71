"""The routes that make, read, snapshot and erase sessions. A chat request continues one."""

import contextlib

from aiohttp import web

from reame.errors import RequestError
from reame.protocol.jobs import Prefill
from reame.protocol.prompts import ChatPrompt
from reame_gateway.api.exchange import reply_whole
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.openai import parsing
from reame_gateway.api.openai.bodies import SessionBody
from reame_gateway.api.openai.replies import usage
from reame_gateway.message_json import Json, present, write_message
from reame_gateway.pipeline.request import Answer, Request
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry
from reame_gateway.sessions.session import Session, Setting
from reame_gateway.sessions.store import SessionStore


class SessionRoutes:
    def __init__(self, sessions: SessionStore, serve: Handler, registry: Registry) -> None:
        self._sessions = sessions
        self._serve = serve
        self._registry = registry

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/sessions", self._create),
            web.get("/v1/sessions/{id}", self._read),
            web.delete("/v1/sessions/{id}", self._delete),
            web.post("/v1/sessions/{id}/save", self._save),
            web.post("/v1/sessions/{id}/load", self._load),
        ]

    async def _create(self, request: web.Request) -> web.Response:
        body = decode_body((await request.read()).strip() or b"{}", SessionBody)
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
        """The messages are already stored, so a worker's failure only leaves the session cold."""

        def write(answer: Answer) -> Json:
            return _describe(session) | {"warm": True, "usage": usage(answer.end)}

        model, salt, toolbox, thinking, constraint = session.setting
        prompt = ChatPrompt(session.messages, toolbox, thinking)
        job = Prefill(prompt, salt, snapshot=True, constraint=constraint)
        if session.messages:
            with contextlib.suppress(RequestError):
                return await reply_whole(request, self._serve(Request(job, model or "")), write)
        return json_response(_describe(session) | {"warm": False, "usage": None})


def _describe(session: Session) -> Json:
    return {
        "id": session.id,
        "object": "session",
        "created": session.created,
        "model": session.setting.model,
        "messages": [
            write_message(message) | present({"reasoning_content": message.reasoning or None})
            for message in session.messages
        ],
        "saved_messages": session.saved_messages,
    }
