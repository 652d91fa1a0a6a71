"""The requests of a soak. Each carries a word of its own, which no other's answer may hold."""

import contextlib
import http.client
import json
import random
import string
from collections.abc import Iterator
from typing import NamedTuple

from bench.client import Json, chat

KINDS = ("plain", "stream", "schema", "conclave", "session", "disconnect")
CHAT = "/v1/chat/completions"

_SHARED_PROMPTS = 12
_SIZES = ["small", "large"]
_SCHEMA = {
    "type": "object",
    "properties": {"word": {"type": "string", "maxLength": 9}, "size": {"enum": _SIZES}},
    "required": ["word", "size"],
    "additionalProperties": False,
}
_TIMEOUT_S = 180


class Outcome(NamedTuple):
    kind: str
    word: str
    body: Json
    # One of these, or neither if the client left on purpose.
    text: str | None = None
    error: str | None = None


class RefusedError(Exception):
    """The server said clearly why not. Any other exception is a failure of the soak."""


def attempt(port: int, number: int) -> Outcome:
    chance = random.Random(number)
    kind, word = KINDS[number % len(KINDS)], "".join(chance.choices(string.ascii_lowercase, k=8))
    desk = chance.randrange(_SHARED_PROMPTS)
    system = f"Desk {desk}. " + "Repeat the customer's word exactly, and say nothing else. " * 6
    body = chat(f"Word: {word}", system, max_tokens=8)
    try:
        return Outcome(kind, word, body, _PERFORM[kind](port, body))
    except RefusedError as refusal:
        return Outcome(kind, word, body, error=str(refusal))


def answer(port: int, body: Json) -> str:
    return str(_call(port, CHAT, body)["choices"][0]["message"]["content"])


def _schema(port: int, body: Json) -> str:
    form = {"type": "json_schema", "json_schema": {"name": "word", "schema": _SCHEMA}}
    body |= {"response_format": form, "max_tokens": 80}
    row = json.loads(text := answer(port, body))
    if list(row) != ["word", "size"] or row["size"] not in _SIZES or len(row["word"]) > 9:
        raise AssertionError(f"not valid under its schema: {text}")
    return text


def _conclave(port: int, body: Json) -> str:
    body["best_of"] = 3
    return answer(port, body)


def _session(port: int, body: Json) -> str:
    system, question = body["messages"]
    session = _call(port, "/v1/sessions", {"messages": [system]})["id"]
    text = answer(port, body | {"messages": [question], "session_id": session})
    _call(port, f"/v1/sessions/{session}/save", {})
    kept = _call(port, f"/v1/sessions/{session}/load", {})["messages"]
    if kept != [system, question, {"role": "assistant", "content": text}]:
        raise AssertionError(f"a session came back as {kept}")
    _call(port, f"/v1/sessions/{session}", {}, "DELETE")
    return text


def _stream(port: int, body: Json) -> str:
    text = ""
    with _sent(port, CHAT, body | {"stream": True}) as response:
        for line in filter(bytes.strip, response):
            if line.startswith(b"data: [DONE]"):
                return text
            text += _checked(json.loads(line[6:]))["choices"][0]["delta"].get("content", "")
    raise AssertionError("a stream ended with neither [DONE] nor an error")


def _disconnect(port: int, body: Json) -> None:
    with _sent(port, CHAT, body | {"stream": True, "max_tokens": 200}) as response:
        response.readline()


_PERFORM = dict(
    zip(KINDS, (answer, _stream, _schema, _conclave, _session, _disconnect), strict=True)
)


def _call(port: int, path: str, body: Json, method: str = "POST") -> Json:
    with _sent(port, path, body, method) as response:
        return _checked(json.load(response))


@contextlib.contextmanager
def _sent(
    port: int, path: str, body: Json, method: str = "POST"
) -> Iterator[http.client.HTTPResponse]:
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_S)
    ) as link:
        link.request(method, path, json.dumps(body))
        with link.getresponse() as response:
            if response.status != 200:
                _checked(reply := json.load(response), may_fail=response.status == 503)
                raise AssertionError(f"status {response.status}: {reply}")
            yield response


def _checked(reply: Json, *, may_fail: bool = True) -> Json:
    if (
        may_fail
        and (error := reply.get("error"))
        and error["message"]
        and error["code"] != "internal_error"
    ):
        raise RefusedError(error["code"])
    return reply
