"""The routes between text and tokens. They take and give both llama.cpp's fields and vLLM's."""

from typing import Annotated

from aiohttp import web
from msgspec import Meta

from reame.errors import bad_request
from reame.protocol.jobs import Generate, Tokenize
from reame.protocol.prompts import TextPrompt, TokenPrompt
from reame_gateway.api.fields import ModelFields, refuse
from reame_gateway.api.json_io import decode_body, json_response
from reame_gateway.api.openai import parsing
from reame_gateway.api.openai.bodies import ChatBody, Messages
from reame_gateway.api.tokenizer import Tokenizer
from reame_gateway.message_json import Json


class _TokenizeBody(ModelFields, kw_only=True):
    # llama.cpp's.
    content: str | None = None
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False
    # vLLM's.
    prompt: str | None = None
    messages: Messages | None = None
    add_special_tokens: bool = True
    add_generation_prompt: bool = True
    return_token_strs: bool | None = None


class _DetokenizeBody(ModelFields, kw_only=True):
    tokens: list[Annotated[int, Meta(ge=0, lt=2**31)]]


class TokenRoutes:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/tokenize", self._tokenize), web.post("/detokenize", self._detokenize)]

    async def _tokenize(self, http: web.Request) -> web.Response:
        data = await http.read()
        body = decode_body(data, _TokenizeBody)
        found, card = await self._tokenizer.tokenize(body.model, _job(body, data))
        reply: Json = {
            "tokens": found.ids,
            "count": len(found.ids),
            "max_model_len": card.context_tokens,
        }
        if body.with_pieces:
            pairs = zip(found.ids, map(_text_or_bytes, found.pieces), strict=True)
            reply["tokens"] = [{"id": token, "piece": piece} for token, piece in pairs]
        if body.return_token_strs:
            reply["token_strs"] = [each.decode(errors="backslashreplace") for each in found.pieces]
        return json_response(reply)

    async def _detokenize(self, http: web.Request) -> web.Response:
        body = decode_body(await http.read(), _DetokenizeBody)
        job = Tokenize(Generate(TokenPrompt(tuple(body.tokens))))
        found, _ = await self._tokenizer.tokenize(body.model, job)
        text = b"".join(found.pieces).decode(errors="replace")
        return json_response({"content": text, "prompt": text})


def _job(body: _TokenizeBody, data: bytes) -> Tokenize:
    if [body.content, body.prompt, body.messages].count(None) != 2:
        raise bad_request("Give one of `content`, `prompt` and `messages`.", "content")
    if body.messages:
        refuse(" set to false", add_generation_prompt=not body.add_generation_prompt)
        return Tokenize(parsing.chat_job(decode_body(data, ChatBody)))
    prompt = TextPrompt(body.content or body.prompt or "", literal=not body.parse_special)
    leading_token = body.add_special if body.prompt is None else body.add_special_tokens
    return Tokenize(Generate(prompt), leading_token)


def _text_or_bytes(piece: bytes) -> str | list[int]:
    """A token may hold only part of a character."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
