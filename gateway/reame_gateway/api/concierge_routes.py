"""The concierge's routes. `ask` and `warm` can be public; the others are the owner's."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from aiohttp import web
from msgspec import Meta, Struct

from reame.errors import UserError, bad_request
from reame_gateway.api.exchange import CacheControl
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.concierge.catalog import Concierges
from reame_gateway.message_json import Json

if TYPE_CHECKING:
    from reame_gateway.concierge.concierge import Concierge

_MAX_QUESTION_CHARACTERS = 500
_MAX_QUESTION_BODY_BYTES = 16 << 10
_QUESTION_BODY_TIMEOUT_S = 10


class ConciergeBody(Struct):
    text: str
    origins: Annotated[list[str], Meta(max_length=256)] | None = None


class QuestionBody(Struct):
    question: str


class ConciergeRoutes:
    def __init__(self, concierges: Concierges) -> None:
        self._concierges = concierges

    def routes(self) -> list[web.RouteDef]:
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
            decode_body(await request.read(), ConciergeBody),
        )
        try:
            facts = await asyncio.to_thread(condense, body.text)
        except UserError as error:
            raise bad_request(f"Cannot use `text`: {error}.", "text") from None
        return json_response(
            await _describe(name, await self._concierges.put(name, facts, body.origins))
        )

    async def _get(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return json_response(await _describe(name, await self._concierges.get(name)))

    async def _delete(self, request: web.Request) -> web.Response:
        await self._concierges.delete(name := request.match_info["name"])
        return json_response({"name": name, "object": "concierge", "deleted": True})

    async def _unanswered(self, request: web.Request) -> web.Response:
        await self._concierges.get(name := request.match_info["name"])
        data = [
            {"question": each.question, "count": each.count, "last_asked": each.last_asked}
            for each in await self._concierges.store.unanswered(name)
        ]
        return json_response({"object": "list", "data": data})

    async def _ask(self, request: web.Request) -> web.Response:
        name, question = request.match_info["name"], await _question(request)
        no_store = CacheControl.of(request).no_store
        finding = await (await self._concierges.get(name)).ask(question, no_store=no_store)
        if not finding.facts and not no_store:
            await self._concierges.store.note_unanswered(name, question)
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
        concierge = await self._concierges.get(request.match_info["name"])
        return json_response({"object": "warm", "warm": await concierge.warm()})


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
    question = " ".join(decode_body(data, QuestionBody).question.split()) if whole else ""
    if not whole or len(question) > _MAX_QUESTION_CHARACTERS:
        raise bad_request(
            f"The question is too long: {_MAX_QUESTION_CHARACTERS} characters is the most.",
            "question",
        )
    if not question:
        raise bad_request("The question is empty.", "question")
    return question


async def _describe(name: str, concierge: "Concierge") -> Json:
    sheet, warning = concierge.sheet, await concierge.warning()
    described = {
        "name": name,
        "object": "concierge",
        "facts": sheet.facts,
        "origins": sheet.origins,
    }
    return described | ({"warning": warning} if warning else {})
