"""A response as numbered, typed events."""

import itertools
from collections.abc import Iterable, Iterator

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame_gateway.api.blocks import Block, Blocks, Change, Closed, Grew, Opened
from reame_gateway.api.event_stream import CONTENT_TYPE, named_event
from reame_gateway.api.json_io import error_body
from reame_gateway.api.logprobs import write_logprobs
from reame_gateway.api.responses.replies import Response
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Started


class ResponseStream:
    content_type = CONTENT_TYPE

    def __init__(self, response: Response) -> None:
        self._response = response
        self._blocks = Blocks()
        self._numbers = itertools.count()

    def opening(self, start: Started) -> bytes:
        return self._state("created") + self._state("in_progress")

    def text(self, text: Text) -> bytes:
        return self._write(self._blocks.add(text))

    def keepalive(self) -> bytes:
        return self._state("in_progress")

    def closing(self, end: Finished) -> bytes:
        status = self._response.json["status"]
        return self._write(self._blocks.close(), status) + self._state(status)

    def failure(self, problem: Problem) -> bytes:
        """The reference has the error's fields at the top, and clients look for them in `error`."""
        fields = {"code": problem.code, "message": problem.message, "param": problem.param}
        error = {"code": "server_error", "message": problem.message}
        self._response.json |= {"status": "failed", "error": error, "store": False}
        return self._event("error", fields | error_body(problem)) + self._state("failed")

    def _state(self, name: str) -> bytes:
        return self._event(f"response.{name}", {"response": self._response.json})

    def _event(self, kind: str, fields: Json) -> bytes:
        return named_event({"type": kind, "sequence_number": next(self._numbers), **fields})

    def _write(self, changes: Iterable[Change], status: str = "completed") -> bytes:
        """`status` is that of the blocks that close."""
        return b"".join(
            self._event(f"response.{kind}", {"output_index": change.block.index, **fields})
            for change in changes
            for kind, fields in self._events(change, status)
        )

    def _events(self, change: Change, status: str) -> Iterator[tuple[str, Json]]:
        block, response = change.block, self._response
        item = response.item(block, status if isinstance(change, Closed) else "in_progress")
        text_events, part_events, place = self._naming(block)
        place["item_id"] = item["id"]
        match change:
            case Opened():
                yield "output_item.added", {"item": item}
                if part_events:
                    yield f"{part_events}.added", {**place, "part": response.part(block)}
            case Grew(_, text, tokens):
                logprobs = {"logprobs": write_logprobs(tokens)} if block.kind == "text" else {}
                yield f"{text_events}.delta", {**place, "delta": text, **logprobs}
            case Closed():
                yield f"{text_events}.done", {**place, **_whole(block)}
                if part_events:
                    yield f"{part_events}.done", {**place, "part": response.part(block)}
                yield "output_item.done", {"item": item}

    def _naming(self, block: Block) -> tuple[str, str | None, Json]:
        """What the events of a block's text and of its part are called, and how they place it."""
        match block.kind:
            case "reasoning" if self._response.summarises:
                return "reasoning_summary_text", "reasoning_summary_part", {"summary_index": 0}
            case "reasoning":
                return "reasoning_text", "content_part", {"content_index": 0}
            case "text":
                return "output_text", "content_part", {"content_index": 0}
            case "call":
                return "function_call_arguments", None, {}


def _whole(block: Block) -> Json:
    match block.kind:
        case "reasoning":
            return {"text": block.text}
        case "text":
            return {"text": block.text, "logprobs": write_logprobs(block.logprobs)}
        case "call":
            return {"name": block.name, "arguments": block.text}
