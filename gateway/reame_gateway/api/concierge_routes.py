"""The concierge's routes. `ask` and `warm` can be public; the others are the owner's."""

import asyncio
from typing import TYPE_CHECKING

from aiohttp import web

from reame.errors import UserError, bad_request
from reame_gateway.api import parsing
from reame_gateway.api.bodies import ConciergeBody, QuestionBody
from reame_gateway.api.exchange import CacheControl
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.api.replies import json_response
from reame_gateway.concierge.desks import Desks
from reame_gateway.message_json import Json

if TYPE_CHECKING:
    from reame_gateway.concierge.desk import Desk

_MAX_QUESTION_CHARACTERS = 500
_MAX_QUESTION_BODY_BYTES = 16 << 10
_QUESTION_BODY_TIMEOUT_S = 10


class ConciergeRoutes:
    def __init__(self, desks: Desks) -> None:
        self._desks = desks

    def table(self) -> list[web.RouteDef]:
        return [
            web.put("/v1/concierge/{name}", self._put),
            web.get("/v1/concierge/{name}", self._get),
            web.delete("/v1/concierge/{name}", self._delete),
            web.get("/v1/concierge/{name}/unanswered", self._unanswered),
            web.post("/v1/concierge/{name}/ask", self._ask),
            web.post("/v1/concierge/{name}/warm", self._warm),
        ]

    async def _put(self, request: web.Request) -> web.Response:
        from reame_gateway.concierge.stenografo.condense import condense

        name, body = (
            request.match_info["name"],
            parsing.decode_body(await request.read(), ConciergeBody),
        )
        try:
            facts = await asyncio.to_thread(condense, body.text)
        except UserError as error:
            raise bad_request(f"Cannot use `text`: {error}.", "text") from None
        return json_response(
            await _describe(name, await self._desks.put(name, facts, body.origins))
        )

    async def _get(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return json_response(await _describe(name, await self._desks.get(name)))

    async def _delete(self, request: web.Request) -> web.Response:
        await self._desks.delete(name := request.match_info["name"])
        return json_response({"name": name, "object": "concierge", "deleted": True})

    async def _unanswered(self, request: web.Request) -> web.Response:
        await self._desks.get(name := request.match_info["name"])
        data = [
            {"question": each.question, "count": each.count, "last_asked": each.last_asked}
            for each in await self._desks.store.unanswered(name)
        ]
        return json_response({"object": "list", "data": data})

    async def _ask(self, request: web.Request) -> web.Response:
        name, question = request.match_info["name"], await _question(request)
        no_store = CacheControl.of(request).no_store
        finding = await (await self._desks.get(name)).ask(question, no_store=no_store)
        if not finding.facts and not no_store:
            await self._desks.store.note_unanswered(name, question)
        request[LOG_FIELDS].update(found=finding.status, tier=finding.tier)
        answer = "\n".join(finding.facts) or None
        return json_response(
            {
                "status": finding.status,
                "answer": answer,
                "facts": finding.facts,
                "tier": finding.tier,
            }
        )

    async def _warm(self, request: web.Request) -> web.Response:
        desk = await self._desks.get(request.match_info["name"])
        return json_response({"object": "warm", "warm": await desk.warm()})


async def _question(request: web.Request) -> str:
    """Anyone may send it, so little of it is ever read."""
    data = b""
    try:
        async with asyncio.timeout(_QUESTION_BODY_TIMEOUT_S):
            while len(data) <= _MAX_QUESTION_BODY_BYTES and (
                piece := await request.content.readany()
            ):
                data += piece
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    whole = len(data) <= _MAX_QUESTION_BODY_BYTES
    question = " ".join(parsing.decode_body(data, QuestionBody).question.split()) if whole else ""
    if not whole or len(question) > _MAX_QUESTION_CHARACTERS:
        raise bad_request(
            f"The question is too long: {_MAX_QUESTION_CHARACTERS} characters is the most.",
            "question",
        )
    if not question:
        raise bad_request("The question is empty.", "question")
    return question


async def _describe(name: str, desk: "Desk") -> Json:
    sheet, warning = desk.sheet, await desk.warning()
    described = {
        "name": name,
        "object": "concierge",
        "facts": sheet.facts,
        "origins": sheet.origins,
    }
    return described | ({"warning": warning} if warning else {})
