"""The routes of OpenAI's Responses API."""

import contextlib

from aiohttp import web

from reame.errors import Problem, bad_request
from reame.protocol.events import Finished, Text
from reame_gateway.api.blocks import blocks_of
from reame_gateway.api.exchange import Exchange, Incoming, answering, cache_control, new_request
from reame_gateway.api.fields import refuse
from reame_gateway.api.json_io import decode_body, error_body, json_response
from reame_gateway.api.paging import Paging, page
from reame_gateway.api.responses.bodies import ResponseBody
from reame_gateway.api.responses.items import identified
from reame_gateway.api.responses.parsing import Conversation, conversation_of, job_of
from reame_gateway.api.responses.replies import Response
from reame_gateway.api.responses.stream import ResponseStream
from reame_gateway.api.tokenizer import Tokenizer
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Started, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.response_store import ResponseStore


class ResponsesDialect:
    prefix = "/v1/responses"

    def __init__(self, serve: Handler, store: ResponseStore, tokenizer: Tokenizer) -> None:
        self._serve = serve
        self._store = store
        self._tokenizer = tokenizer

    def routes(self) -> list[web.RouteDef]:
        return [
            answering("/v1/responses", self.create),
            web.post("/v1/responses/input_tokens", self._count_tokens),
            web.get("/v1/responses/{id}", self._read),
            web.delete("/v1/responses/{id}", self._delete),
            web.get("/v1/responses/{id}/input_items", self._input_items),
        ]

    def error_body(self, problem: Problem) -> Json:
        return error_body(problem)

    async def create(self, http: Incoming) -> Exchange:
        body = decode_body(await http.read(), ResponseBody)
        no_store = cache_control(http).no_store
        if body.store and no_store:
            raise bad_request("`store` is true, which `Cache-Control: no-store` forbids.", "store")
        conversation = await conversation_of(body, self._store)
        request = new_request(http, job_of(body, conversation), body.model)
        response = Response(request, body, is_stored=body.store is not False and not no_store)
        updates = self._recorded(self._serve(request), response, conversation)
        stream = ResponseStream(response) if body.stream else None
        return Exchange(updates, lambda _: response.json, stream, response.id)

    async def _recorded(
        self, updates: Updates, response: Response, conversation: Conversation
    ) -> Updates:
        """Fills the response in. It is stored before its client learns that it has ended."""
        texts: list[Text] = []
        async with contextlib.aclosing(updates):
            async for update in updates:
                match update:
                    case Started(model):
                        response.json["model"], texts = model, []
                    case Text():
                        texts.append(update)
                    case Finished():
                        response.finish(blocks_of(texts), update)
                        if response.json["store"]:
                            response.json["store"] = await self._keep(response, conversation)
                yield update

    async def _keep(self, response: Response, conversation: Conversation) -> bool:
        numbered = enumerate(conversation.items)
        items = [identified(item, response.id, f"i{number:06}") for number, item in numbered]
        return await self._store.put(response.json, items, conversation.salt)

    async def _count_tokens(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), ResponseBody)
        job = job_of(body, await conversation_of(body, self._store))
        count = await self._tokenizer.count(body.model, job)
        return json_response({"object": "response.input_tokens", "input_tokens": count})

    async def _read(self, http: web.Request) -> web.Response:
        refuse(" on a stored response", stream=http.query.get("stream") == "true")
        return json_response((await self._store.read(http.match_info["id"])).response)

    async def _delete(self, http: web.Request) -> web.Response:
        await self._store.delete(response_id := http.match_info["id"])
        return json_response({"id": response_id, "object": "response", "deleted": True})

    async def _input_items(self, http: web.Request) -> web.Response:
        stored = await self._store.read(http.match_info["id"])
        items = {item["id"]: item for item in stored.input_items}
        ids, has_more = Paging.of(http.query).choose(items)
        return json_response(page([items[each] for each in ids], has_more))
