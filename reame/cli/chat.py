"""The terminal's side of `reame run`: an ordinary streaming client of a gateway."""

import contextlib
import http.client
import os
import sys
from collections.abc import Generator, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import click
import msgspec
import orjson

from reame.batch.client import Server
from reame.errors import UserError

_HELP = "Ctrl-C stops an answer, /clear forgets the conversation, Ctrl-D or /bye leaves."


class _TooLongError(UserError):
    pass


class _Thoughts:
    """Shows thinking, dimmed, on a terminal's standard error. A pipe gets only the answer."""

    def __init__(self) -> None:
        self.unfinished = False

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            heading = "" if self.unfinished else "Thinking: "
            click.secho(heading + _printable(text), nl=False, err=True, dim=True)
        self.unfinished = True

    def end(self) -> None:
        if self.unfinished and sys.stderr.isatty():
            click.echo("\n", err=True)
        self.unfinished = False


class Conversation:
    def __init__(self, server: Server, fields: Mapping[str, object]) -> None:
        self._server = server
        self._settings = {"stream": True, "model": server.model, **fields}
        self._notes: list[str] = []
        self._thoughts = _Thoughts()
        self.history: list[dict[str, str]] = []

    def say(self, text: str) -> None:
        """Prints the answer as it comes. What was printed joins the history, even if cut short."""
        question, pieces = {"role": "user", "content": text}, []
        try:
            for piece in self._answer(question):
                pieces.append(piece)
                sys.stdout.write(_printable(piece) if sys.stdout.isatty() else piece)
                sys.stdout.flush()
        finally:
            self._thoughts.end()
            if pieces:
                self.history += [question, {"role": "assistant", "content": "".join(pieces)}]
                click.echo()
            while self._notes:
                click.echo(self._notes.pop(0), err=True)

    def _answer(self, question: dict[str, str]) -> Iterator[str]:
        while True:
            try:
                yield from self._stream([*self.history, question])
                return
            except _TooLongError:
                if not self.history:
                    raise
                # Half is dropped at once, since after each cut the rest must be read again.
                del self.history[: max(2, len(self.history) // 4 * 2)]
                click.echo("(The context is full: forgetting the oldest turns.)", err=True)

    def _stream(self, messages: list[dict[str, str]]) -> Iterator[str]:
        body = orjson.dumps({"messages": messages, **self._settings})
        with contextlib.closing(self._events(body)) as events:
            for event in events:
                if error := event.get("error"):
                    too_long = error.get("code") == "context_length_exceeded"
                    raise (_TooLongError if too_long else UserError)(error["message"])
                if vote := event.get("conclave"):
                    self._notes.append(f"CONCLAVE consensus={vote['votes']}/{vote['candidates']}")
                if event.get("escalated"):
                    self._notes.append("(The bigger model answered.)")
                choice = event["choices"][0]
                if thought := choice["delta"].get("reasoning_content"):
                    self._thoughts.show(thought)
                if text := choice["delta"].get("content"):
                    self._thoughts.end()
                    yield text
                if choice.get("finish_reason") == "length":
                    self._note_cut()

    def _note_cut(self) -> None:
        if self._thoughts.unfinished:
            raise UserError("the model was still thinking: raise --max-tokens, or --no-think")
        if not self._settings.get("max_tokens"):
            self._notes.append("(The answer was cut off: the context is full.)")

    def _events(self, body: bytes) -> Generator[dict[str, Any], None, None]:
        """Those of a stream, or the one of an error."""
        base_url, key = self._server.base_url, self._server.api_key
        url = urlsplit(f"{base_url}/chat/completions")
        connect = (
            http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        )
        headers = {"Content-Type": b"application/json"}
        # As bytes, since http.client can write text only in Latin-1.
        headers |= {"Authorization": os.fsencode(f"Bearer {key}")} if key else {}
        try:
            with contextlib.closing(
                connect(url.netloc, timeout=self._server.timeout_s)
            ) as connection:
                connection.connect()
                # The gateway may refuse a large body before it is all sent; its reply says why.
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", url.path, body, headers)
                if (response := connection.getresponse()).status == 401:
                    raise UserError(f"{base_url} refused us: set REAME_SERVER_API_KEY to its key")
                for line in response:
                    if line.startswith(b"data: [DONE]"):
                        return
                    if not line.isspace():
                        yield msgspec.json.decode(line.removeprefix(b"data: "), type=dict[str, Any])
        except (OSError, http.client.HTTPException) as error:
            raise UserError(f"cannot use {base_url} ({error}): is the server running?") from None
        except msgspec.DecodeError:
            raise UserError(f"{base_url} does not answer as Reame does: check the URL") from None
        raise UserError(f"{base_url} broke off its answer")


def chat(conversation: Conversation) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 - gives input() line editing and history

    click.echo(_HELP, err=True)
    while True:
        try:
            line = input(">>> ").strip()
        except EOFError:
            click.echo()
            return
        if line == "/bye":
            return
        if line == "/clear":
            conversation.history.clear()
        elif line:
            try:
                conversation.say(line.encode(errors="replace").decode())
            except KeyboardInterrupt:
                pass
            except UserError as error:
                click.echo(f"reame: {error}", err=True)


def _printable(text: str) -> str:
    """A model can be led to write escape sequences, which a terminal would obey."""
    return "".join(c for c in text if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f"))
