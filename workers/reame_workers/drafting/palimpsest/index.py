"""Finds the end of a context in recent answers, using a fixed amount of memory.

Tokens are kept in a ring buffer, so new text overwrites the oldest. As in LZ77, each position links
to the previous one whose last n tokens have the same hash. Every link is checked against the
tokens, so stale links and collisions are harmless, and one thread may read while another writes.
"""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reame_workers.drafting.matching import WINDOW, Match, matches_at
from reame_workers.drafting.source import TokenArray

# The n-gram lengths that each have a hash chain, longest first.
_ORDERS = (10, 4, 2)
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=_ORDERS[0], dtype=np.uint64) * 2 + 1
_MAX_MATCHES, _MAX_CHAIN_STEPS = 16, 48
# Separates answers. No token has this id.
_SEPARATOR = 0xFFFFFFFF
_BULK_TOKENS = 1 << 16


class SuffixIndex:
    """Each tenant has a random 32-bit mask, and its tokens are stored XOR that mask. Tenants thus
    share the buffer, but one's text never matches another's."""

    def __init__(self, capacity: int, vocabulary_size: int) -> None:
        self._capacity = capacity
        self._vocabulary_size = vocabulary_size
        self._shift = np.uint64(64 - max(8, (capacity // 4).bit_length()))
        self._writing = threading.Lock()
        self.clear()

    def clear(self) -> None:
        # Zeroed arrays take memory only as they are written. Position 0 ends a chain.
        with self._writing:
            self._text = np.zeros(self._capacity, np.uint32)
            self._earlier = np.zeros((len(_ORDERS), self._capacity), np.uint32)
            self._latest = np.zeros((len(_ORDERS), 1 << 64 - int(self._shift)), np.uint32)
            self._next = WINDOW
            self.size = 0

    def add(self, answers: Sequence[tuple[int, TokenArray]]) -> None:
        """Takes each answer's mask and its tokens, oldest first."""
        parts = [np.insert(tokens, 0, _SEPARATOR) ^ np.uint32(mask) for mask, tokens in answers]
        text = np.concatenate(parts) if parts else np.empty(0, np.uint32)
        with self._writing:
            while len(text):
                if self._next == self._capacity:
                    self._next = WINDOW
                count = min(len(text), self._capacity - self._next, _BULK_TOKENS)
                self._append(text[:count])
                text = text[count:]

    def matches(self, mask: int, context: TokenArray) -> list[Match]:
        """The matches of the longest n-gram that has any, latest first."""
        recent = context[-WINDOW:] ^ np.uint32(mask)
        backwards = recent[: -_ORDERS[0] - 1 : -1]
        buckets = (np.cumsum(backwards * _MULTIPLIERS[: len(backwards)]) >> self._shift).tolist()
        for chain, order in enumerate(_ORDERS):
            if order <= len(buckets) and (
                ends := self._walk(chain, buckets[order - 1], int(recent[-1]))
            ):
                found = [
                    (length, token ^ mask)
                    for length, token in matches_at(self._text, np.array(ends), recent)
                    if length >= order and token ^ mask < self._vocabulary_size
                ]
                if found:
                    return found
        return []

    def _walk(self, chain: int, bucket: int, last_token: int) -> list[int]:
        text, earlier = self._text.data, self._earlier[chain].data
        end = int(self._latest[chain, bucket])
        ends: list[int] = []
        for _ in range(_MAX_CHAIN_STEPS):
            if not end or len(ends) == _MAX_MATCHES:
                break
            if text[end - 1] == last_token:
                ends.append(end)
            end = earlier[end]
        return list(dict.fromkeys(ends))  # Stale links may form a cycle.

    def _append(self, tokens: TokenArray) -> None:
        start, stop = self._next, self._next + len(tokens)
        self._text[start:stop] = tokens
        hashes = np.zeros(len(tokens), np.uint64)
        for back, multiplier in enumerate(_MULTIPLIERS, 1):
            hashes += self._text[start - back : stop - back] * multiplier
            if back in _ORDERS:
                self._link(_ORDERS.index(back), start, (hashes >> self._shift).astype(np.intp))
        self._next = stop
        self.size = min(self.size + len(tokens), self._capacity - WINDOW)

    def _link(self, chain: int, start: int, buckets: NDArray[np.intp]) -> None:
        """Puts consecutive positions at the heads of their chains, as if one at a time."""
        order = np.argsort(buckets, kind="stable")
        buckets, positions = buckets[order], order + start
        follows = buckets[1:] == buckets[:-1]
        previous = self._latest[chain, buckets]
        previous[1:][follows] = positions[:-1][follows]
        self._earlier[chain, positions] = previous
        last = np.append(~follows, True)
        self._latest[chain, buckets[last]] = positions[last]
