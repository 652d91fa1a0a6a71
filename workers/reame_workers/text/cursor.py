"""Lets a parser be written as a generator that waits whenever it needs more text.

Whatever it asks gets the same result, however the text is split into pieces.
"""

import re
from collections.abc import Callable, Collection, Generator
from typing import TypeAlias, TypeVar

from reame_workers.markup import SPACE
from reame_workers.text.scanner import Scanner

_Result = TypeVar("_Result")
Parser: TypeAlias = Generator[None, None, _Result]


class EndOfTextError(Exception):
    pass


class Cursor:
    def __init__(self) -> None:
        self.unread = ""
        self.ended = False

    def peek(self) -> Parser[str]:
        while not self.unread:
            yield from self._wait()
        return self.unread[0]

    def take(self) -> Parser[str]:
        character = yield from self.peek()
        self.unread = self.unread[1:]
        return character

    def skip_space(self) -> Parser[None]:
        while (yield from self.peek()) in SPACE:
            self.unread = self.unread.lstrip(SPACE)

    def take_all(self, pattern: re.Pattern[str]) -> Parser[str]:
        """Takes the run of characters that the pattern matches, which may be empty."""
        while (run := pattern.match(self.unread)) and run.end() == len(self.unread):
            if self.ended:
                break
            yield
        length = run.end() if run else 0
        taken, self.unread = self.unread[:length], self.unread[length:]
        return taken

    def choose(self, texts: Collection[str], *, after_space: bool = False) -> Parser[str | None]:
        """Takes the longest of `texts` that comes next. If none does, it takes nothing."""
        while True:
            ahead = self.unread.lstrip(SPACE) if after_space else self.unread
            if self.ended or not any(text.startswith(ahead) and text != ahead for text in texts):
                break
            yield
        chosen = max(filter(ahead.startswith, texts), key=len, default=None)
        if chosen is not None:
            self.unread = ahead[len(chosen) :]
        return chosen

    def until(
        self, markers: Collection[str], emit: Callable[[str], None], *, flush: bool = True
    ) -> Parser[str]:
        """Emits the text before the next marker, and takes that marker. With `flush`, a marker
        that is left incomplete at the end counts as text."""
        scanner = Scanner(list(markers))
        while True:
            before, marker, self.unread = scanner.feed(self.unread)
            emit(before)
            if marker:
                return marker
            if self.ended and flush:
                emit(scanner.flush())
            yield from self._wait()

    def _wait(self) -> Parser[None]:
        if self.ended:
            raise EndOfTextError
        yield
