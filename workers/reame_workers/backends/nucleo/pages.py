"""The KV pool: pages of 32 positions, which slots share until one of them writes."""

import contextlib
import mmap
from array import array
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.manifest import Shape
from reame_workers.backends.nucleo.binding import PAGE_TOKENS, Kv
from reame_workers.backends.protocol import Payload
from reame_workers.backends.reservations import MemoryReservation

# Padding between pages. At a stride that is a power of two, they would map to the same cache sets.
_PAGE_GAP_VALUES = 2048


def token_bytes(shape: Shape) -> int:
    return shape.layers * shape.kv_heads * 2 * shape.head_size * 2


def pages_for(positions: int) -> int:
    return -(-positions // PAGE_TOKENS)


class PagePool:
    def __init__(self, shape: Shape, pages: int, slots: int) -> None:
        self._token_bytes = token_bytes(shape)
        values = PAGE_TOKENS * self._token_bytes // 2
        self._stride = values + _PAGE_GAP_VALUES
        # The system commits a page only when it is first written.
        memory = mmap.mmap(-1, 2 * pages * self._stride, flags=mmap.MAP_PRIVATE)
        self._reservation, self._touched_pages = MemoryReservation(len(memory)), 0
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._pages = np.frombuffer(memory, np.uint16).reshape(pages, -1)[:, :values]
        heads = self._pages.reshape(pages, -1, 2, shape.head_size * PAGE_TOKENS, copy=False)
        self._keys = heads[:, :, 0].reshape(pages, -1, shape.head_size, PAGE_TOKENS, copy=False)
        self._values = heads[:, :, 1].reshape(pages, -1, PAGE_TOKENS, shape.head_size, copy=False)
        self._reference_counts = [0] * pages
        # A stack: freed pages are reused first, so the system need not commit new ones.
        self._free = list(reversed(range(pages)))
        self.tables = [array("i") for _ in range(slots)]
        self.lengths = [0] * slots

    def describe(self, max_positions: int) -> Kv:
        return Kv(self._pages.ctypes.data, self._stride, max_positions)

    @property
    def free_pages(self) -> int:
        return len(self._free)

    def count(self, lengths: Mapping[int, int]) -> int:
        tables = (self.tables[slot][: pages_for(length)] for slot, length in lengths.items())
        return len(set().union(*tables))

    def count_exclusive(self, slot: int) -> int:
        return sum(self._reference_counts[page] == 1 for page in self.tables[slot])

    def extend(self, slot: int, count: int) -> None:
        """Makes room for more positions, in pages that the slot has to itself."""
        table, length = self.tables[slot], self.lengths[slot]
        if length % PAGE_TOKENS and self._reference_counts[shared := table[-1]] > 1:
            table[-1] = self._take()
            self._pages[table[-1]] = self._pages[shared]
            self._reference_counts[shared] -= 1
        table.extend(self._take() for _ in range(pages_for(length + count) - len(table)))
        self.lengths[slot] += count

    def share(self, source: int, target: int, length: int) -> None:
        assert not self.tables[target] and length <= self.lengths[source]
        self.tables[target], self.lengths[target] = self.tables[source][: pages_for(length)], length
        for page in self.tables[target]:
            self._reference_counts[page] += 1

    def truncate(self, slot: int, length: int) -> None:
        table = self.tables[slot]
        self.lengths[slot] = min(self.lengths[slot], length)
        while len(table) > pages_for(length):
            self._reference_counts[page := table.pop()] -= 1
            if not self._reference_counts[page]:
                self._free.append(page)

    def read(self, slot: int, start: int, end: int) -> Payload:
        payload = np.empty((end - start) * self._token_bytes, np.uint8)
        for part, stored in self._pair(slot, start, end, payload):
            stored[...] = part
        return payload

    def write(self, slot: int, start: int, end: int, payload: Payload) -> None:
        for part, stored in self._pair(slot, start, end, payload):
            part[...] = stored

    def _take(self) -> int:
        self._reference_counts[page := self._free.pop()] = 1
        if page == self._touched_pages:
            self._touched_pages += 1
            self._reservation.mark_committed(2 * self._stride)
        return page

    def _pair(
        self, slot: int, start: int, end: int, payload: Payload
    ) -> Iterator[tuple[NDArray[np.uint16], NDArray[np.uint16]]]:
        """Pairs each page's keys, and then its values, with the matching part of `payload`."""
        rest = payload.view(np.uint16)
        for index in range(start // PAGE_TOKENS, pages_for(end)):
            page, base = self.tables[slot][index], index * PAGE_TOKENS
            places = slice(max(0, start - base), end - base)
            for part in (self._keys[page, :, :, places], self._values[page, :, places]):
                yield part, rest[: part.size].reshape(part.shape)
                rest = rest[part.size :]
