"""A timed OpenAI client, as thin as can be, and the same for every server."""

import contextlib
import http.client
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]

# The default model to Reame, ignored by llama-server, and the name that Ollama is given.
MODEL = "reame"


class Answer(NamedTuple):
    text: str
    seconds: float
    tokens: int


def chat(user: str, system: str | None = None, **fields: object) -> Json:
    messages = [{"role": "system", "content": system}] if system else []
    return {"messages": [*messages, {"role": "user", "content": user}], "temperature": 0, **fields}


class Client:
    def __init__(self, port: int, headers: Mapping[str, str] | None = None) -> None:
        self.port = port
        self._headers = {"Content-Type": "application/json", "Accept": "application/json"}
        self._headers |= headers or {}
        self._local = threading.local()

    def ready(self) -> bool:
        with contextlib.suppress(OSError, RuntimeError):
            return bool(self.call("/v1/models"))
        return False

    def call(self, path: str, body: Json | None = None, method: str = "POST") -> Json:
        reply: Json = orjson.loads(self.send(path, body, method).read())
        return reply

    def ask(self, body: Json) -> Answer:
        started = time.perf_counter()
        reply = self.call("/v1/chat/completions", {"model": MODEL, **body})
        seconds = time.perf_counter() - started
        text = reply["choices"][0]["message"]["content"]
        return Answer(text, seconds, reply["usage"]["completion_tokens"])

    def ask_all(self, bodies: Sequence[Json], clients: int = 1) -> list[Answer]:
        with ThreadPoolExecutor(clients) as threads:
            return list(threads.map(self.ask, bodies))

    def first_token_s(self, body: Json) -> float:
        """Streams, and hangs up at the first text."""
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        started = time.perf_counter()
        for line in self.send(path, {"model": MODEL, **body, "stream": True}):
            if line.startswith(b"data: {"):
                choice = orjson.loads(line[6:])["choices"][0]
                if choice.get("text") or choice.get("delta", {}).get("content"):
                    break
        seconds = time.perf_counter() - started
        self._local.connection.close()
        return seconds

    def send(self, path: str, body: Json | None, method: str = "POST") -> http.client.HTTPResponse:
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection: http.client.HTTPConnection = self._local.connection
        method, data = ("GET", None) if body is None else (method, orjson.dumps(body))
        try:
            connection.request(method, path, data, self._headers)
            response = connection.getresponse()
        except OSError:
            connection.close()
            raise
        if response.status != 200:
            raise RuntimeError(f"{path} answered {response.status}: {response.read()!r}")
        return response
