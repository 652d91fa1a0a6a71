"""Parses an answer's bytes as they arrive into thinking, text and tool calls.

Its output is safe to send: it has only whole characters, and no part of a tag or a stop string.
"""

import codecs
import contextlib
from collections.abc import Sequence

from reame.protocol.events import Text, join_texts
from reame_workers.markup import SPACE, CallSyntax, Markup, Tags, split_after_tag
from reame_workers.text.call_reader import CallReader
from reame_workers.text.cursor import Cursor, EndOfTextError, Parser
from reame_workers.text.scanner import Scanner


class ReplyReader:
    def __init__(self, markup: Markup, stops: Sequence[str]) -> None:
        self._markup, self._syntax = markup, markup.syntax
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops = Scanner(stops)
        self._found: list[Text] = []
        self._cursor = Cursor()
        self._calls = CallReader(
            self._cursor, markup.toolbox, lambda piece: self._found.append(Text(calls=(piece,)))
        )
        # The tags that begin calls in the middle of a text or a thought.
        self._triggers = {s.trigger: s for s in markup.calls if s.trigger and markup.free}
        self.stopped = self.thinking = self.has_text = False
        self.matched_stop: str | None = None
        self._parser = self._read_reply()
        self._resume()

    @property
    def calls(self) -> int:
        return self._calls.count

    @property
    def has_only_preamble(self) -> bool:
        """Whether all that it has been fed is known to be a thought, or tags before the answer."""
        is_undecided = self._cursor.unread or self._decoder.getstate()[0]
        has_sections = self._syntax.thought or self._syntax.text.open
        return bool(has_sections) and not (self.has_text or self.calls or is_undecided)

    def feed(self, piece: bytes) -> None:
        self._cursor.unread += self._decoder.decode(piece)
        self._resume()

    def close(self) -> None:
        """Ends the answer. A character that the token limit cut in two is dropped."""
        self._cursor.ended = True
        self._resume()
        self._found.append(Text(self._stops.flush()))

    def take(self) -> Text:
        """What has been found since the last call."""
        found, self._found = self._found, []
        return join_texts(found)

    def _resume(self) -> None:
        with contextlib.suppress(EndOfTextError):
            next(self._parser, None)

    def _read_reply(self) -> Parser[None]:
        thought, state = self._syntax.thought, self._markup.thought
        if thought and (state != "never" or self._markup.free):
            opening = [thought.open.strip(SPACE)]
            if state == "begun" or (yield from self._cursor.choose(opening, after_space=True)):
                yield from self._read_thought(thought)
        if opening_tag := self._syntax.text.open.strip(SPACE):
            yield from self._read_leading_calls([s for s in self._markup.calls if s.own_section])
            if (yield from self._cursor.choose([opening_tag], after_space=True)):
                yield from self._cursor.choose([self._syntax.text.open.partition(opening_tag)[2]])
            elif self._cursor.ended:
                return
        yield from self._read_leading_calls([s for s in self._markup.calls if not s.own_section])
        yield from self._read_text()

    def _read_thought(self, thought: Tags) -> Parser[None]:
        tag, rest = split_after_tag(thought.close)
        self.thinking = True
        yield from self._cursor.skip_space()
        marker = yield from self._cursor.until(
            [tag.lstrip(SPACE), *self._triggers], self._take_thought
        )
        self.thinking = False
        yield from self._read_triggered_calls(marker)
        if not self._markup.free:
            closed = yield from self._cursor.choose([rest])
        else:
            closed = yield from self._cursor.choose([rest.rstrip(SPACE)])
            yield from self._cursor.skip_space()
        if closed is None and self._cursor.ended:
            raise EndOfTextError

    def _read_leading_calls(self, syntaxes: Sequence[CallSyntax]) -> Parser[None]:
        triggers = {syntax.trigger: syntax for syntax in syntaxes if syntax.trigger}
        heads = {
            head: (syntax, tool)
            for syntax in syntaxes
            for head, tool in self._calls.heads(syntax.first.lstrip(SPACE)).items()
            if not syntax.trigger
        }
        chosen = yield from self._cursor.choose([*triggers, *heads], after_space=True)
        if chosen in triggers:
            yield from self._calls.read_after_trigger(triggers[chosen])
        elif chosen in heads:
            yield from self._calls.read(*heads[chosen])
        if chosen:
            raise EndOfTextError

    def _read_triggered_calls(self, marker: str) -> Parser[None]:
        if marker in self._triggers:
            yield from self._calls.read_after_trigger(self._triggers[marker])
            raise EndOfTextError

    def _read_text(self) -> Parser[None]:
        thought, closing = self._syntax.thought, self._syntax.text.close
        # Under a constraint, all that the model writes is part of the value.
        tags = [*self._triggers, *self._syntax.reserved, closing] if self._markup.free else []
        while True:
            marker = yield from self._cursor.until(list(filter(None, tags)), self._take_text)
            yield from self._read_triggered_calls(marker)
            if marker == closing:
                self.stopped = True
                return
            if thought and (opening := thought.open.strip(SPACE)).startswith(marker):
                if (yield from self._cursor.choose([opening.removeprefix(marker)])) is not None:
                    yield from self._read_thought(thought)
                elif self._cursor.ended:
                    return

    def _take_thought(self, text: str) -> None:
        self._found.append(Text(reasoning=text))

    def _take_text(self, text: str) -> None:
        self.has_text = self.has_text or bool(text)
        before, stop, _ = self._stops.feed(text)
        self._found.append(Text(before))
        if stop is not None:
            self.stopped, self.matched_stop = True, stop
            raise EndOfTextError
