"""The concierge's routes. `ask`, `suggest` and `warm` can be public; the others are the owner's."""

import asyncio
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import replace

from reame.errors import RequestError, UserError, bad_request
from reame_gateway.api.exchange import cache_control
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.middleware import LOG_FIELDS
from reame_gateway.concierge.catalog import Concierges, normal_origin
from reame_gateway.concierge.sheet import Sheet

if TYPE_CHECKING:
    from reame_gateway.concierge.concierge import Concierge

_MAX_QUESTION_CHARACTERS = 500
_MAX_LINKS = 5000
_MAX_PUBLIC_BODY_BYTES = 32 << 10
_PUBLIC_BODY_TIMEOUT_S = 10


class FileBody(Struct):
    name: str
    data: bytes


class ConciergeBody(Struct):
    text: str | None = None
    files: Annotated[list[FileBody], Meta(min_length=1, max_length=500)] | None = None
    facts: list[str] | None = None
    origins: Annotated[list[str], Meta(max_length=256)] | None = None


class QuestionBody(Struct):
    question: str
    previous: str | None = None


class LinkBody(Struct):
    question: str
    line: str | None


_Body = TypeVar("_Body", QuestionBody, LinkBody)


class ConciergeRoutes:
    def __init__(self, concierges: Concierges) -> None:
        self._concierges = concierges

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/concierge", self._list),
            web.put("/v1/concierge/{name}", self._put),
            web.get("/v1/concierge/{name}", self._get),
            web.delete("/v1/concierge/{name}", self._delete),
            web.get("/v1/concierge/{name}/unanswered", self._unanswered),
            web.post("/v1/concierge/{name}/ask", self._ask),
            web.post("/v1/concierge/{name}/links", self._link),
            web.post("/v1/concierge/{name}/suggest", self._suggest),
            web.post("/v1/concierge/{name}/warm", self._warm),
            # For the owner's page alone, and no part of the API.
            web.post("/page/lines", self._lines),
        ]

    async def _list(self, _request: web.Request) -> web.Response:
        names = await self._concierges.store.names()
        return json_response({"object": "list", "data": [{"name": name} for name in names]})

    async def _put(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], decode_body(await request.read(), ConciergeBody)
        facts = await asyncio.to_thread(_facts_of, body)
        origins = None if body.origins is None else tuple(map(normal_origin, body.origins))

        def edit(sheet: Sheet) -> Sheet:
            if not (facts or (sheet.facts and origins is not None)):
                raise bad_request("Give the facts as `text`, `files` or `facts`.", "text")
            sheet = sheet.with_facts(facts) if facts else sheet
            return sheet if origins is None else replace(sheet, origins=origins)

        return await _describe(name, await self._concierges.change(name, edit))

    async def _lines(self, request: web.Request) -> web.Response:
        """What PUT would make of a source, for the owner to read before anything is stored."""
        body = decode_body(await request.read(), ConciergeBody)
        facts = await asyncio.to_thread(_facts_of, body)
        return json_response({"facts": facts or []})

    async def _get(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return await _describe(name, await self._concierges.get(name))

    async def _delete(self, request: web.Request) -> web.Response:
        await self._concierges.delete(name := request.match_info["name"])
        return json_response({"name": name, "object": "concierge", "deleted": True})

    async def _unanswered(self, request: web.Request) -> web.Response:
        await self._concierges.get(name := request.match_info["name"])
        questions = await self._concierges.store.unanswered(name)
        return json_response({"object": "list", "data": msgspec.to_builtins(questions)})

    async def _link(self, request: web.Request) -> web.Response:
        from reame_gateway.concierge.stenografo.condense import checked

        name, body = request.match_info["name"], decode_body(await request.read(), LinkBody)
        question = _question(body.question)
        await self._concierges.get(name)

        def edit(sheet: Sheet) -> Sheet:
            line = body.line
            if line is not None and line not in sheet.facts and not (line := _one_line(line)):
                raise UserError("it is empty")
            sheet = sheet.with_link(question, line)
            checked(list(sheet.facts))
            if len(sheet.links) > _MAX_LINKS:
                raise UserError(f"{_MAX_LINKS} linked questions is the most")
            return sheet

        try:
            concierge = await self._concierges.change(name, edit)
        except UserError as error:
            raise bad_request(f"Cannot use `line`: {error}.", "line") from None
        await self._concierges.store.note(name, question, settled=True)
        return await _describe(name, concierge)

    async def _ask(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await _public_body(request, QuestionBody)
        question, no_store = _question(body.question), cache_control(request).no_store
        previous = _one_line(body.previous or "")[:_MAX_QUESTION_CHARACTERS]
        concierge = await self._concierges.get(name)
        finding = await concierge.ask(question, previous, no_store=no_store)
        if not (finding.facts or finding.is_small_talk or no_store):
            await self._concierges.store.note(name, question)
        request[LOG_FIELDS].update(found=finding.status, tier=finding.tier)
        return json_response(
            {
                "status": finding.status,
                "answer": "\n".join(finding.facts) or None,
                "facts": finding.facts,
                "tier": finding.tier,
                "closest": finding.closest,
                "more": finding.more,
            }
        )

    async def _suggest(self, request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await _public_body(request, LinkBody)
        question = _question(body.question)
        if body.line in (await self._concierges.get(name)).sheet.facts:
            await self._concierges.store.note(name, question, clicked=body.line)
        return json_response({"object": "suggestion"})

    async def _warm(self, request: web.Request) -> web.Response:
        concierge = await self._concierges.get(request.match_info["name"])
        return json_response({"object": "warm", "warm": not await concierge.encoders.prepare()})


def _facts_of(body: ConciergeBody) -> list[str] | None:
    # Stenografo's libraries are loaded only by a gateway that needs them.
    from reame_gateway.concierge.stenografo.condense import checked, condense
    from reame_gateway.concierge.stenografo.files import condense_files

    given = [field for field in ("text", "files", "facts") if getattr(body, field) is not None]
    if len(given) > 1:
        raise bad_request("Give only one of `text`, `files` and `facts`.", given[1])
    try:
        if body.files:
            return condense_files([(file.name, file.data) for file in body.files], len(body.files))
        if body.facts is not None:
            lines = (line for fact in body.facts for line in fact.splitlines())
            return checked([line for line in lines if line.strip()])
        return None if body.text is None else condense(body.text)
    except UserError as error:
        raise bad_request(f"Cannot use `{given[0]}`: {error}.", given[0]) from None


async def _public_body(request: web.Request, shape: type[_Body]) -> _Body:
    """Anyone may send it, so little of it is ever read."""
    data = b""
    try:
        async with asyncio.timeout(_PUBLIC_BODY_TIMEOUT_S):
            while piece := await request.content.readany():
                if len(data := data + piece) > _MAX_PUBLIC_BODY_BYTES:
                    raise _too_long()
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    return decode_body(data, shape)


def _question(text: str) -> str:
    if not (question := _one_line(text)):
        raise bad_request("The question is empty.", "question")
    if len(question) > _MAX_QUESTION_CHARACTERS:
        raise _too_long()
    return question


def _too_long() -> RequestError:
    message = f"The question is too long: {_MAX_QUESTION_CHARACTERS} characters is the most."
    return bad_request(message, "question")


def _one_line(text: str) -> str:
    return " ".join(text.split())


async def _describe(name: str, concierge: "Concierge") -> web.Response:
    sheet, warning = concierge.sheet, await concierge.encoders.prepare()
    described = {
        "name": name,
        "object": "concierge",
        "facts": sheet.facts,
        "origins": sheet.origins,
        "links": [{"question": question, "line": line} for question, line in sheet.links.items()],
    }
    return json_response(described | ({"warning": warning} if warning else {}))
