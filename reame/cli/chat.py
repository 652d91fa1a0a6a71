"""The terminal's side of `reame run`: an ordinary streaming client of the local gateway."""

import contextlib
import http.client
import sys
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

import click
import orjson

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
    def __init__(self, url: str, api_key: str | None, fields: Mapping[str, object]) -> None:
        self._address = urlsplit(url).netloc
        self._headers = {"Authorization": f"Bearer {api_key}"}
        self._settings = {"stream": True, **fields}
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
        with contextlib.closing(http.client.HTTPConnection(self._address)) as connection:
            # The gateway may refuse a large body before it is all sent; its reply says why.
            with contextlib.suppress(ConnectionError):
                connection.request("POST", "/v1/chat/completions", body, self._headers)
            for line in connection.getresponse():
                if line.isspace() or line.startswith(b"data: [DONE]"):
                    continue
                event = orjson.loads(line.removeprefix(b"data: "))
                if error := event.get("error"):
                    too_long = error["code"] == "context_length_exceeded"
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
                if choice.get("finish_reason") == "length" and self._thoughts.unfinished:
                    raise UserError("the model was still thinking: raise --max-tokens, or --no-think")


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
