"""Parses an answer's bytes as they arrive into thinking, text and tool calls.

Its output is safe to send: it has only whole characters, and no part of a tag or a stop string.
"""

import codecs
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reame.protocol.events import CallPiece, Text, join_texts
from reame_workers import markup
from reame_workers.markup import CALL_OPEN, THOUGHT_CLOSE, THOUGHT_OPEN, Markup
from reame_workers.text.scanner import Scanner


class _Part(NamedTuple):
    """A section of the answer: the handler of its text, and the handler of each closing marker."""

    take: Callable[[str], object]
    exits: dict[str, Callable[[], None]]


class ReplyReader:
    def __init__(self, allowed: Markup, stops: Sequence[str]) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops = Scanner(stops)
        self._allowed = allowed
        self._found: list[Text] = []
        self._name = ""
        self.stopped = self.thinking = False
        self.calls = 0
        # The tags that may open the answer, while its first word is still unknown.
        self._openers: dict[str, Callable[[], None]] = {}
        self._opening = ""
        self._trimming = False
        self._begin_text()
        if allowed.thought == "optional":
            self._openers[THOUGHT_OPEN] = self._begin_thought
        elif allowed.thought == "begun":
            self._begin_thought()

    def feed(self, piece: bytes) -> None:
        text = self._decoder.decode(piece)
        while text and not self.stopped:
            if self._trimming:
                text = text.lstrip()
                self._trimming = not text
            elif self._openers:
                text = self._read_opening(text)
            else:
                text = self._read(text)

    def close(self) -> None:
        """Ends the answer. A character that the token limit cut in two is dropped."""
        # In a tool call, any text that the scanner holds is an incomplete closing tag.
        if not self.stopped and not self.calls:
            self._part.take(self._opening + self._scanner.flush())
        self._found.append(Text(self._stops.flush()))

    def take(self) -> Text:
        """What has been found since the last call."""
        found, self._found = self._found, []
        return join_texts(found)

    def _read_opening(self, text: str) -> str:
        text, self._opening = self._opening + text, ""
        word = text.lstrip()
        for tag, begin in self._openers.items():
            if word.startswith(tag):
                begin()
                return word.removeprefix(tag)
            if tag.startswith(word):
                self._opening = text
        if self._opening:
            return ""
        self._openers = {}
        return text

    def _read(self, text: str) -> str:
        before, marker, after = self._scanner.feed(text)
        self._part.take(before)
        if marker and not self.stopped:
            self._part.exits[marker]()
        return after

    def _enter(self, part: _Part, *, thinking: bool = False) -> None:
        self._part, self._scanner = part, Scanner(list(part.exits))
        self._openers, self.thinking = {}, thinking

    @property
    def _late_call(self) -> dict[str, Callable[[], None]]:
        return {CALL_OPEN: self._begin_call} if self._allowed.calls == "after any text" else {}

    def _begin_thought(self) -> None:
        def end() -> None:
            self._begin_text()
            self._trimming = True

        part = _Part(self._take_thought, {THOUGHT_CLOSE: end, **self._late_call})
        self._enter(part, thinking=True)
        self._trimming = True

    def _begin_text(self) -> None:
        self._enter(_Part(self._take_text, self._late_call))
        if self._allowed.calls != "never":
            self._openers[CALL_OPEN] = self._begin_call

    def _begin_call(self) -> None:
        self._name = ""
        self._enter(_Part(self._take_name, {markup.AFTER_NAME: self._begin_arguments}))

    def _begin_arguments(self) -> None:
        def end() -> None:
            self._enter(_Part(lambda _: None, {CALL_OPEN: self._begin_call}))

        name = self._name.removeprefix(markup.BEFORE_NAME)
        self._found.append(Text(calls=(CallPiece(self.calls, name),)))
        self.calls += 1
        self._enter(_Part(self._take_arguments, {markup.AFTER_ARGUMENTS: end}))

    def _take_thought(self, text: str) -> None:
        self._found.append(Text(reasoning=text))

    def _take_text(self, text: str) -> None:
        before, stop, _ = self._stops.feed(text)
        self._found.append(Text(before))
        self.stopped = stop is not None

    def _take_name(self, text: str) -> None:
        self._name += text

    def _take_arguments(self, text: str) -> None:
        if text:
            self._found.append(Text(calls=(CallPiece(self.calls - 1, arguments=text),)))
