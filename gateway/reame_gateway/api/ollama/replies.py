"""Answers in Ollama's shapes: one object, or a stream with one on each line."""

import contextlib
import time
from collections.abc import Iterable

import msgspec

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame_gateway.api.blocks import Block, Blocks, Change, Closed, blocks_of
from reame_gateway.api.dialect import provenance
from reame_gateway.api.json_io import timestamp
from reame_gateway.api.logprobs import write_logprobs
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Answer, Request, Started, Updates

_NOTHING = Text()


def error_body(problem: Problem) -> Json:
    return {"error": problem.message}


class GenerateReply:
    content_type = "application/x-ndjson"

    def __init__(self, request: Request, model: str | None) -> None:
        """A reply repeats the `model` that the client wrote, tag and all."""
        self._request = request
        self._model = model
        self._blocks = Blocks()
        self._arrived_ns = self._started_ns = time.perf_counter_ns()
        self._first_text_ns: int | None = None

    async def timed(self, updates: Updates) -> Updates:
        async with contextlib.aclosing(updates):
            async for update in updates:
                if isinstance(update, Started):
                    self._model = self._model or update.model
                    self._started_ns, self._first_text_ns = time.perf_counter_ns(), None
                else:
                    self._first_text_ns = self._first_text_ns or time.perf_counter_ns()
                yield update

    def whole(self, answer: Answer) -> Json:
        return self._part(answer.texts[0], blocks_of(answer.texts)) | self._ending(answer.end)

    def without_answer(self, reason: str) -> Json:
        return self._part() | {"done": True, "done_reason": reason}

    def opening(self, start: Started) -> bytes:
        return b""

    def text(self, text: Text) -> bytes:
        """A tool call is sent in one piece, once it is complete."""
        closed = _closed(self._blocks.add(text))
        has_news = text.text or text.reasoning or text.logprobs or self._calls(closed)
        return _line(self._part(text, closed)) if has_news else b""

    def keepalive(self) -> bytes:
        return _line(self._part())

    def closing(self, end: Finished) -> bytes:
        closed = _closed(self._blocks.close())
        last_call = _line(self._part(blocks=closed)) if self._calls(closed) else b""
        return last_call + _line(self._part() | self._ending(end))

    def failure(self, problem: Problem) -> bytes:
        return _line(error_body(problem))

    def _part(self, text: Text = _NOTHING, blocks: Iterable[Block] = ()) -> Json:
        return {
            "model": self._model,
            "created_at": timestamp(time.time()),
            **self._content(text, self._calls(blocks)),
            **_filled({"logprobs": write_logprobs(text.logprobs)}),
            "done": False,
        }

    def _content(self, text: Text, calls: list[Json]) -> Json:
        return {"response": text.text, **_filled({"thinking": text.reasoning})}

    def _calls(self, blocks: Iterable[Block]) -> list[Json]:
        """Arguments are an object here, so a call that the token limit cut short is left out."""
        return [
            {
                "id": self._request.call_id(0, block.call),
                "function": {"index": block.call, "name": block.name, "arguments": arguments},
            }
            for block in blocks
            if block.kind == "call" and (arguments := block.arguments) is not None
        ]

    def _ending(self, end: Finished) -> Json:
        now_ns = time.perf_counter_ns()
        first_text_ns = self._first_text_ns or now_ns
        return {
            "done": True,
            "done_reason": "length" if end.reasons == ("length",) else "stop",
            "total_duration": now_ns - self._arrived_ns,
            "load_duration": self._started_ns - self._arrived_ns,
            "prompt_eval_count": end.prompt_tokens,
            "eval_count": end.completion_tokens,
            # Clients divide by these two.
            "prompt_eval_duration": max(1, first_text_ns - self._started_ns),
            "eval_duration": max(1, now_ns - first_text_ns),
            **provenance(end),
        }


class ChatReply(GenerateReply):
    def _content(self, text: Text, calls: list[Json]) -> Json:
        optional = _filled({"thinking": text.reasoning, "tool_calls": calls})
        return {"message": {"role": "assistant", "content": text.text, **optional}}


def _closed(changes: Iterable[Change]) -> list[Block]:
    return [change.block for change in changes if isinstance(change, Closed)]


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _line(data: Json) -> bytes:
    return msgspec.json.encode(data) + b"\n"
