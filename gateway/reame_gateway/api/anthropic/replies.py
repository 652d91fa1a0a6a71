"""Answers and errors in Anthropic's shapes, whole and as a stream."""

from collections.abc import Iterable, Iterator

from reame.errors import Problem
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate
from reame_gateway.api.blocks import Block, Blocks, Change, Closed, Grew, Opened, blocks_of
from reame_gateway.api.dialect import provenance
from reame_gateway.api.event_stream import CONTENT_TYPE, named_event
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Answer, Request, Started

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
# For each kind of block, the type of its deltas and the field that holds their text.
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}
# Clients send back only the thinking that has a signature. Reame never checks it.
_SIGNATURE = "unsigned"


def error_body(problem: Problem) -> Json:
    usual = "api_error" if problem.status >= 500 else "invalid_request_error"
    kind, message = _ERROR_TYPES.get(problem.status, usual), problem.message
    if problem.code == "context_length_exceeded":
        # Anthropic's errors have no code, so its clients recognise this one by these words.
        message = f"prompt is too long. {message}"
    return {"type": "error", "error": {"type": kind, "message": message}}


class MessageReply:
    content_type = CONTENT_TYPE

    def __init__(self, request: Request) -> None:
        self.id = f"msg_{request.id}"
        self._request = request
        self._blocks = Blocks()

    def whole(self, answer: Answer) -> Json:
        blocks = blocks_of(answer.texts) if isinstance(self._request.job, Generate) else []
        return {
            **self._head(answer.start),
            "content": list(map(self._content, blocks)),
            **self._stop(answer.end),
            "usage": _usage(answer.end),
            **provenance(answer.end),
        }

    def opening(self, start: Started) -> bytes:
        """The usage is not yet known. The last delta brings all of it."""
        nothing: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        message = {**self._head(start), **nothing, "usage": _usage(Finished((), 0, 0, 0))}
        return named_event({"type": "message_start", "message": message})

    def text(self, text: Text) -> bytes:
        return self._write(self._blocks.add(text))

    def keepalive(self) -> bytes:
        return named_event({"type": "ping"})

    def closing(self, end: Finished) -> bytes:
        delta = {"type": "message_delta", "delta": self._stop(end), "usage": _usage(end)}
        last = named_event(delta | provenance(end)) + named_event({"type": "message_stop"})
        return self._write(self._blocks.close()) + last

    def failure(self, problem: Problem) -> bytes:
        return named_event(error_body(problem))

    def _head(self, start: Started) -> Json:
        return {"id": self.id, "type": "message", "role": "assistant", "model": start.model}

    def _content(self, block: Block) -> Json:
        match block.kind:
            case "reasoning":
                signature = _SIGNATURE if block.text else ""
                return {"type": "thinking", "thinking": block.text, "signature": signature}
            case "text":
                return {"type": "text", "text": block.text}
            case "call":
                call = {"id": self._request.call_id(0, block.call), "name": block.name}
                return {"type": "tool_use", **call, "input": block.arguments or {}}

    def _stop(self, end: Finished) -> Json:
        job, (reason,) = self._request.job, end.reasons
        if not isinstance(job, Generate):
            return {"stop_reason": "max_tokens", "stop_sequence": None}
        if reason == "stop" and end.matched_stop is not None:
            return {"stop_reason": "stop_sequence", "stop_sequence": job.stop[end.matched_stop]}
        cut = "model_context_window_exceeded" if end.cut_by_context else "max_tokens"
        reasons = {"stop": "end_turn", "length": cut, "tool_calls": "tool_use"}
        return {"stop_reason": reasons[reason], "stop_sequence": None}

    def _write(self, changes: Iterable[Change]) -> bytes:
        return b"".join(
            named_event({"type": kind, "index": change.block.index, **fields})
            for change in changes
            for kind, fields in self._events(change)
        )

    def _events(self, change: Change) -> Iterator[tuple[str, Json]]:
        match change:
            case Opened(block):
                yield "content_block_start", {"content_block": self._content(block)}
            case Grew(block, text):
                kind, field = _DELTAS[block.kind]
                yield "content_block_delta", {"delta": {"type": kind, field: text}}
            case Closed(block):
                if block.kind == "reasoning":
                    delta = {"type": "signature_delta", "signature": _SIGNATURE}
                    yield "content_block_delta", {"delta": delta}
                yield "content_block_stop", {}


def _usage(end: Finished) -> Json:
    """The three counts of input add up to the prompt. Writing to Reame's cache costs nothing."""
    return {
        "input_tokens": end.prompt_tokens - end.cached_tokens,
        "cache_read_input_tokens": end.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": end.completion_tokens,
        "output_tokens_details": {"thinking_tokens": end.reasoning_tokens},
    }
