"""Replies and errors, in OpenAI's shapes."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import orjson
from aiohttp import web

from reame.errors import Problem
from reame.messages import Finished, FinishReason, Text, TokenLogprob

Json = dict[str, Any]

_RETRY_AFTER_S = 1
_NOTHING = Text("")


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


def error_body(problem: Problem) -> Json:
    kind = "server_error" if problem.status >= 500 else "invalid_request_error"
    details = {"message": problem.message, "type": kind, "param": problem.param}
    return {"error": {**details, "code": problem.code}}


def error_response(problem: Problem) -> web.Response:
    response = json_response(error_body(problem), problem.status)
    if problem.status == 503:
        response.headers["Retry-After"] = str(_RETRY_AFTER_S)
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def usage(end: Finished) -> Json:
    return {
        "prompt_tokens": end.prompt_tokens,
        "completion_tokens": end.completion_tokens,
        "total_tokens": end.prompt_tokens + end.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": end.cached_tokens},
    }


class Dialect:
    """How one endpoint words one answer. This base is /v1/completions."""

    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, model: str) -> None:
        reply_id = f"{self.id_prefix}-{secrets.token_hex(12)}"
        self._head = {"id": reply_id, "created": int(time.time()), "model": model}
        self._text_offset = 0

    def whole(self, text: Text, end: Finished) -> Json:
        choices = self._choices(self._message(text.text), text, end.reason)
        return {**self._head, "object": self.whole_object, "choices": choices, "usage": usage(end)}

    def opening(self) -> Json:
        return self.chunk()

    def chunk(self, text: Text = _NOTHING, reason: FinishReason | None = None) -> Json:
        choices = self._choices(self._delta(text.text), text, reason)
        return {**self._head, "object": self.chunk_object, "choices": choices}

    def usage_chunk(self, end: Finished) -> Json:
        return {**self.chunk(), "choices": [], "usage": usage(end)}

    def _choices(self, content: Json, text: Text, reason: FinishReason | None) -> list[Json]:
        logprobs = self._logprobs(text.logprobs) if text.logprobs else None
        return [{"index": 0, **content, "logprobs": logprobs, "finish_reason": reason}]

    def _message(self, text: str) -> Json:
        return {"text": text}

    def _delta(self, text: str) -> Json:
        return {"text": text}

    def _logprobs(self, tokens: Sequence[TokenLogprob]) -> Json:
        offsets = []
        for token in tokens:
            offsets.append(self._text_offset)
            self._text_offset += sum(
                byte & 0xC0 != 0x80 for byte in token.piece
            )  # Characters begun.
        return {
            "tokens": list(map(_spelling, tokens)),
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [
                {_spelling(t): t.logprob for t in (*each.likeliest, each)} for each in tokens
            ],
            "text_offset": offsets,
        }


class ChatDialect(Dialect):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> Json:
        choices = self._choices({"delta": {"role": "assistant", "content": ""}}, _NOTHING, None)
        return {**self.chunk(), "choices": choices}

    def _message(self, text: str) -> Json:
        return {"message": {"role": "assistant", "content": text, "refusal": None}}

    def _delta(self, text: str) -> Json:
        return {"delta": {"content": text} if text else {}}

    def _logprobs(self, tokens: Sequence[TokenLogprob]) -> Json:
        def describe(token: TokenLogprob) -> Json:
            return {"token": _spelling(token), "logprob": token.logprob, "bytes": list(token.piece)}

        content = [
            {**describe(t), "top_logprobs": list(map(describe, t.likeliest))} for t in tokens
        ]
        return {"content": content, "refusal": None}


def _spelling(token: TokenLogprob) -> str:
    return token.piece.decode(errors="backslashreplace")
