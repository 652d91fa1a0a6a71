"""The prefixes in RAM. Each holds a slot, and prefixes that start alike share their cells."""

from dataclasses import dataclass
from typing import NamedTuple

from reame_workers.backends.protocol import Backend
from reame_workers.tokens import Tokens, common_length


@dataclass(eq=False)
class Prefix:
    """A slot that holds the KV of `tokens[:length]`."""

    slot: int
    salt: str
    tokens: Tokens
    length: int
    # A pinned prefix is being read from, and may not be dropped.
    pins: int = 0

    def shared_with(self, salt: str, tokens: Tokens) -> int:
        return common_length(self.tokens, tokens, self.length) if salt == self.salt else 0


class Match(NamedTuple):
    """The longest start of a prompt that can be reused, and the longest that was merely seen."""

    source: Prefix | None = None
    length: int = 0
    seen: int = 0


class ResidentPrefixes:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._free_slots = list(range(backend.traits.slots))
        self._live: list[Prefix] = []
        # Least recently used first.
        self._idle: list[Prefix] = []

    def match(self, salt: str, tokens: Tokens) -> Match:
        """Leaves the last token out: the model must read it to give the next one's logits."""
        source, length, seen = None, 0, 0
        for prefix in (*self._live, *reversed(self._idle)):
            shared = min(prefix.shared_with(salt, tokens), len(tokens) - 1)
            seen = max(seen, shared)
            if shared > length and self._backend.can_rewind(prefix.slot, shared):
                source, length = prefix, shared
        return Match(source, length, seen)

    def open(self, salt: str, tokens: Tokens, source: Prefix | None, length: int) -> Prefix | None:
        """A live prefix that starts as `source` does, or None while every slot is pinned."""
        if source in self._idle:
            self._touch(source)
        if not self._free_slots and not self._free_a_slot(spared=source):
            return None
        prefix = Prefix(self._free_slots.pop(), salt, tokens, length)
        if source:
            self._backend.fork(source.slot, prefix.slot, length)
        self._live.append(prefix)
        return prefix

    def cut(self, prefix: Prefix, length: int) -> None:
        if length < prefix.length:
            self._backend.truncate(prefix.slot, length)
            prefix.length = length

    def keep_idle(self, prefix: Prefix) -> Prefix:
        """Keeps a live prefix's KV for later, and returns the idle prefix that now holds it."""
        for other in list(self._idle):
            shared = other.shared_with(prefix.salt, prefix.tokens)
            if self._covers(other, prefix, shared):
                self.release(prefix)
                self._touch(other)
                return other
            if not other.pins and self._covers(prefix, other, shared):
                self.release(other)
        self._live.remove(prefix)
        self._idle.append(prefix)
        return prefix

    def release(self, prefix: Prefix) -> None:
        (self._live if prefix in self._live else self._idle).remove(prefix)
        self.cut(prefix, 0)
        self._free_slots.append(prefix.slot)

    def drop_idle(self) -> None:
        for prefix in [prefix for prefix in self._idle if not prefix.pins]:
            self.release(prefix)

    def reclaim(self, cells: int) -> bool:
        """Drops idle prefixes, oldest first, until that many cells are free."""
        while self._backend.free_cells < cells:
            oldest = next((prefix for prefix in self._idle if not prefix.pins), None)
            if oldest is None:
                return False
            self.release(oldest)
        return True

    def _covers(self, larger: Prefix, smaller: Prefix, shared: int) -> bool:
        if self._backend.traits.rewindable:
            return smaller.length <= min(shared, larger.length)
        return smaller.length == larger.length == shared

    def _touch(self, prefix: Prefix) -> None:
        self._idle.remove(prefix)
        self._idle.append(prefix)

    def _free_a_slot(self, spared: Prefix | None) -> bool:
        """Of the older half, drops the prefix that would be quickest to compute again.

        So a stream of one-line requests does not push out a document while cells are plentiful.
        """
        droppable = [prefix for prefix in self._idle if not prefix.pins and prefix is not spared]
        if not droppable:
            return False
        older = droppable[: (len(droppable) + 1) // 2]
        # Where state cannot be cut, the cells that a prefix shares do not stand in for it.
        rewindable = self._backend.traits.rewindable
        self.release(min(older, key=self._exclusive_cells) if rewindable else older[0])
        return True

    def _exclusive_cells(self, prefix: Prefix) -> int:
        return self._backend.exclusive_cells(prefix.slot)
