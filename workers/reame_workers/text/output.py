"""Turns an answer's bytes into text that is safe to send: whole characters, and no stop string."""

import codecs
from collections.abc import Sequence


class OutputText:
    def __init__(self, stops: Sequence[str]) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stops = stops
        self._held = ""
        self.stopped = False

    def feed(self, piece: bytes) -> str:
        """Returns the text that can no longer turn out to be part of a stop string."""
        text = self._held + self._decoder.decode(piece)
        # The stop that is complete first wins, so the result is the same however text is split.
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self.stopped, self._held = True, ""
            return text[: min(found)[1]]
        safe = min((_opening_at(text, stop) for stop in self._stops), default=len(text))
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """Ends the answer. A character that the token limit cut in two is dropped."""
        held, self._held = self._held, ""
        return held


def _opening_at(text: str, stop: str) -> int:
    """Where the longest end of `text` that begins `stop` starts, or the length of `text`."""
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return at if at >= 0 else len(text)
