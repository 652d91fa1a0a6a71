"""Decides in which steps the draft sources are asked.

Asking takes about 2% of a step of four requests. While no proposal is worth its row, as in free
prose, that time buys nothing.
"""

# After this many drafts in a row of which nothing was sent, only one step in _PERIOD makes any.
_PATIENCE = 32
# This bounds the steps that are lost when the text becomes predictable again.
_PERIOD = 8


class Backoff:
    def __init__(self) -> None:
        self._unsent = 0
        self._skipped = 0

    def skips_step(self) -> bool:
        self._skipped += 1
        return self._unsent >= _PATIENCE and self._skipped < _PERIOD

    def record(self, drafts: int, sent_tokens: int) -> None:
        self._unsent = 0 if sent_tokens else self._unsent + drafts
        self._skipped = 0
