"""A response and its output items, in OpenAI's shapes."""

import time
from collections.abc import Sequence

import msgspec

from reame.protocol.events import Finished
from reame_gateway.api.blocks import Block
from reame_gateway.api.dialect import provenance
from reame_gateway.api.logprobs import write_logprobs
from reame_gateway.api.responses.bodies import Reasoning, ResponseBody
from reame_gateway.api.responses.items import identified, output_text
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import Request


class Response:
    def __init__(self, request: Request, body: ResponseBody, *, is_stored: bool) -> None:
        self.id = f"resp_{request.id}"
        # Some clients show only summaries. If one is asked for, the reasoning itself is given.
        self.summarises = bool(body.reasoning and body.reasoning.summary)
        self._request = request
        # As it stands now.
        self.json: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "completed_at": None,
            "status": "in_progress",
            "model": request.model,
            "output": [],
            "usage": None,
            "error": None,
            "incomplete_details": None,
            "store": is_stored,
            **msgspec.to_builtins(_settings(body)),
        }

    def finish(self, blocks: Sequence[Block], end: Finished) -> None:
        status = "incomplete" if end.reasons == ("length",) else "completed"
        self.json |= {
            "status": status,
            "output": [*map(self.item, blocks[:-1]), self.item(blocks[-1], status)],
            "usage": _usage(end),
            **provenance(end),
        }
        if status == "completed":
            self.json["completed_at"] = int(time.time())
        else:
            self.json["incomplete_details"] = {"reason": "max_output_tokens"}

    def item(self, block: Block, status: str = "completed") -> Json:
        parts = [] if status == "in_progress" else [self.part(block)]
        item: Json
        match block.kind:
            case "reasoning" if self.summarises:
                item = {"type": "reasoning", "summary": parts}
            case "reasoning":
                item = {"type": "reasoning", "summary": [], "content": parts}
            case "text":
                item = {"type": "message", "role": "assistant", "content": parts}
            case "call":
                call = {"call_id": self._request.call_id(0, block.call), "name": block.name}
                item = {"type": "function_call", **call, "arguments": block.text}
        return identified(item | {"status": status}, self.id, f"o{block.index}")

    def part(self, block: Block) -> Json:
        if block.kind == "reasoning":
            kind = "summary_text" if self.summarises else "reasoning_text"
            return {"type": kind, "text": block.text}
        return output_text(block.text, write_logprobs(block.logprobs))


def _settings(body: ResponseBody) -> Json:
    """A response repeats what its request asked for."""
    return {
        "instructions": body.instructions,
        "previous_response_id": body.previous_response_id,
        "metadata": body.metadata or {},
        "max_output_tokens": body.max_output_tokens,
        "temperature": 1.0 if body.temperature is None else body.temperature,
        "top_p": 1.0 if body.top_p is None else body.top_p,
        "top_logprobs": body.top_logprobs or 0,
        "text": {"format": body.format},
        "reasoning": body.reasoning or Reasoning(),
        "tools": body.tools or [],
        "tool_choice": body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "truncation": "disabled",
        "background": False,
    }


def _usage(end: Finished) -> Json:
    return {
        "input_tokens": end.prompt_tokens,
        "input_tokens_details": {"cached_tokens": end.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": end.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": end.reasoning_tokens},
        "total_tokens": end.prompt_tokens + end.completion_tokens,
    }
