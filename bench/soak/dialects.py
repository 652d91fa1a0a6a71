"""How each API asks a question, and where the text is in its reply and in its stream."""

from collections.abc import Callable
from typing import NamedTuple

import aiohttp
import orjson

from bench.client import Json
from bench.soak.caller import Call, RefusedError, read_json
from bench.soak.faults import Fault
from bench.soak.fleets import MODEL
from bench.soak.questions import SCHEMA, Question
from bench.soak.tally import Breach, BreachError


class Dialect(NamedTuple):
    path: str
    fields: Callable[[Question], Json]
    text_of_reply: Callable[[Json], str]
    text_of_event: Callable[[Json], str | None]
    # What the last line of a complete stream holds.
    ending: bytes

    def body(self, question: Question, **fields: object) -> Json:
        return {"model": MODEL, "stream": False, **self.fields(question), **fields}

    def whole(self, question: Question, **fields: object) -> Call:
        """No fault of a worker or of ARCA excuses a refusal."""
        return Call("POST", self.path, self.body(question, **fields), (), self._read_whole)

    def streamed(self, question: Question) -> Call:
        body = self.body(question, stream=True)
        return Call("POST", self.path, body, [Fault.WORKER_KILLED], self._read_stream)

    async def _read_whole(self, response: aiohttp.ClientResponse) -> str:
        return self.text_of_reply(await read_json(response))

    async def _read_stream(self, response: aiohttp.ClientResponse) -> str:
        lines = [line.removeprefix(b"data: ") for line in (await response.read()).splitlines()]
        events = [orjson.loads(line) for line in lines if line.startswith(b"{")]
        for event in events:
            if event.get("error") or event.get("type") == "error":
                raise RefusedError(event)
        if self.ending not in next(filter(None, reversed(lines)), b""):
            raise BreachError(Breach.LOST, f"{self.path}: a stream has neither an end nor an error")
        return "".join(self.text_of_event(event) or "" for event in events)


def _chat(question: Question) -> Json:
    body = {"messages": question.messages, "max_tokens": question.max_tokens, "temperature": 0}
    form = {"type": "json_schema", "json_schema": {"name": "row", "schema": SCHEMA}}
    return (
        body | dict(question.options) | ({"response_format": form} if question.has_schema else {})
    )


def _completion(question: Question) -> Json:
    return {"prompt": " ".join(question.texts), "max_tokens": question.max_tokens, "temperature": 0}


def _response(question: Question) -> Json:
    body = {"input": question.messages, "max_output_tokens": question.max_tokens, "temperature": 0}
    form = {"format": {"type": "json_schema", "name": "row", "schema": SCHEMA}}
    return body | {"store": False} | ({"text": form} if question.has_schema else {})


def _anthropic(question: Question) -> Json:
    body = {"system": question.texts[0], "messages": question.messages[1:], "temperature": 0}
    form = {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
    return body | {"max_tokens": question.max_tokens} | (form if question.has_schema else {})


def _ollama(question: Question, **prompt: object) -> Json:
    options = {"temperature": 0, "num_predict": question.max_tokens}
    return {**prompt, "options": options} | ({"format": SCHEMA} if question.has_schema else {})


def _joined(parts: list[Json]) -> str:
    return "".join(part["text"] for part in parts)


CHAT = Dialect(
    "/v1/chat/completions",
    _chat,
    lambda reply: reply["choices"][0]["message"]["content"],
    lambda event: event["choices"][0]["delta"].get("content"),
    b"[DONE]",
)
COMPLETIONS = Dialect(
    "/v1/completions",
    _completion,
    lambda reply: _joined(reply["choices"]),
    lambda event: _joined(event["choices"]),
    b"[DONE]",
)
RESPONSES = Dialect(
    "/v1/responses",
    _response,
    lambda reply: "".join(_joined(item["content"]) for item in reply["output"]),
    lambda event: event["delta"] if event["type"] == "response.output_text.delta" else None,
    b'"usage":{',
)
ANTHROPIC = Dialect(
    "/v1/messages",
    _anthropic,
    lambda reply: _joined(reply["content"]),
    lambda event: event.get("delta", {}).get("text"),
    b"message_stop",
)
OLLAMA_CHAT = Dialect(
    "/api/chat",
    lambda question: _ollama(question, messages=question.messages),
    lambda reply: reply["message"]["content"],
    lambda event: event["message"]["content"],
    b'"done":true',
)
OLLAMA_GENERATE = Dialect(
    "/api/generate",
    lambda question: _ollama(question, system=question.texts[0], prompt=question.texts[1]),
    lambda reply: reply["response"],
    lambda event: event["response"],
    b'"done":true',
)
