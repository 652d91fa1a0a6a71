"""The KV pool: pages of 32 positions, which slots share until one of them writes."""

import contextlib
import mmap
from array import array
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame_workers.backends.nucleo.binding import KV_TYPES, PAGE_TOKENS, Kv
from reame_workers.backends.nucleo.page_layout import PageLayout
from reame_workers.backends.protocol import Payload
from reame_workers.backends.reservations import MemoryReservation

# Padding between pages. At a stride that is a power of two, they would map to the same cache sets.
_PAGE_GAP_BYTES = 4096


def pages_for(positions: int) -> int:
    return -(-positions // PAGE_TOKENS)


class PagePool:
    def __init__(self, layout: PageLayout, pages: int, slots: int) -> None:
        self._layout = layout
        page_bytes = PAGE_TOKENS * layout.token_bytes
        self._stride = page_bytes + _PAGE_GAP_BYTES
        # The system commits a page only when it is first written.
        memory = mmap.mmap(-1, pages * self._stride, flags=mmap.MAP_PRIVATE)
        self._reservation, self._touched_pages = MemoryReservation(len(memory)), 0
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        self._pages = np.frombuffer(memory, np.uint8).reshape(pages, -1)[:, :page_bytes]
        self._reference_counts = [0] * pages
        # A stack: freed pages are reused first, so the system need not commit new ones.
        self._free = list(reversed(range(pages)))
        self.tables = [array("i") for _ in range(slots)]
        self.lengths = [0] * slots

    def describe(self, max_positions: int) -> Kv:
        return Kv(
            self._pages.ctypes.data, self._stride, KV_TYPES[self._layout.kv_type], max_positions
        )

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
        payload = np.empty((end - start) * self._layout.token_bytes, np.uint8)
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
            self._reservation.mark_committed(self._stride)
        return page

    def _pair(
        self, slot: int, start: int, end: int, payload: Payload
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """Pairs each part of the pages with the matching part of `payload`."""
        offset = 0
        for index in range(start // PAGE_TOKENS, pages_for(end)):
            page, base = self._pages[self.tables[slot][index]], index * PAGE_TOKENS
            for part in self._layout.views(page, slice(max(0, start - base), end - base)):
                yield part, np.ndarray(part.shape, part.dtype, payload, offset)
                offset += part.nbytes
