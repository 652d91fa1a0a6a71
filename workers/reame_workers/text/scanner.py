"""Finds markers, such as stop strings, in text that arrives in pieces."""

from collections.abc import Sequence
from typing import NamedTuple


class Scan(NamedTuple):
    # Text that can no longer turn out to be part of a marker.
    before: str
    marker: str | None = None
    after: str = ""


class Scanner:
    def __init__(self, markers: Sequence[str]) -> None:
        self._markers = markers
        self._held = ""

    def feed(self, piece: str) -> Scan:
        text, self._held = self._held + piece, ""
        # The marker that is complete first wins, so the result is the same however text is split.
        found = [(at + len(each), at) for each in self._markers if (at := text.find(each)) >= 0]
        if found:
            end, start = min(found)
            return Scan(text[:start], text[start:end], text[end:])
        safe = min((_opening_at(text, each) for each in self._markers), default=len(text))
        self._held = text[safe:]
        return Scan(text[:safe])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


def _opening_at(text: str, marker: str) -> int:
    """Where the longest end of `text` that begins `marker` starts, or the length of `text`."""
    at = text.find(marker[0], max(0, len(text) - len(marker) + 1))
    while at >= 0 and not marker.startswith(text[at:]):
        at = text.find(marker[0], at + 1)
    return at if at >= 0 else len(text)
