"""The prefixes in RAM. Each holds a slot, and prefixes that start alike share their cells."""

from dataclasses import dataclass
from typing import NamedTuple

from reame_workers.backends.protocol import Backend
from reame_workers.prefix.reuse import reuse_policy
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
    """`length` tokens of a prompt can be reused from `source`. `seen` tokens match some earlier
    prompt, which can be more if the model's state cannot be rewound."""

    source: Prefix | None = None
    length: int = 0
    seen: int = 0


class ResidentPrefixes:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._policy = reuse_policy(backend.traits)
        self._free_slots = list(range(backend.traits.slots))
        self._live: list[Prefix] = []
        # Least recently used first.
        self._idle: list[Prefix] = []

    def match(self, salt: str, tokens: Tokens) -> Match:
        """Never matches the last token, since the model must read it to produce logits."""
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
        if not self._free_slots and not self._free_a_slot(protected=source):
            return None
        prefix = Prefix(self._free_slots.pop(), salt, tokens, length)
        if source:
            self._backend.fork(source.slot, prefix.slot, length)
        self._live.append(prefix)
        return prefix

    def truncate(self, prefix: Prefix, length: int) -> None:
        if length < prefix.length:
            self._backend.truncate(prefix.slot, length)
            prefix.length = length

    def keep_idle(self, prefix: Prefix) -> Prefix:
        """Keeps a live prefix's KV for later, and returns the idle prefix that now holds it."""
        for other in list(self._idle):
            shared = other.shared_with(prefix.salt, prefix.tokens)
            if self._policy.covers(other.length, prefix.length, shared):
                self.release(prefix)
                self._touch(other)
                return other
            if not other.pins and self._policy.covers(prefix.length, other.length, shared):
                self.release(other)
        self._live.remove(prefix)
        self._idle.append(prefix)
        return prefix

    def release(self, prefix: Prefix) -> None:
        (self._live if prefix in self._live else self._idle).remove(prefix)
        self.truncate(prefix, 0)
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

    def _touch(self, prefix: Prefix) -> None:
        self._idle.remove(prefix)
        self._idle.append(prefix)

    def _free_a_slot(self, protected: Prefix | None) -> bool:
        """Drops the prefix that is cheapest to recompute, among the older half of the idle ones.

        A stream of one-line requests then cannot push out a long document while cells are
        plentiful.
        """
        droppable = [prefix for prefix in self._idle if not prefix.pins and prefix is not protected]
        if not droppable:
            return False
        older = droppable[: (len(droppable) + 1) // 2]
        self.release(
            min(older, key=lambda prefix: self._policy.eviction_cost(self._backend, prefix.slot))
        )
        return True
