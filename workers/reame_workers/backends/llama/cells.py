"""Counts the used cells of llama.cpp's KV pool.

llama.cpp fails a whole batch when its pool is full, and has no call that reports the free space.
"""

from array import array
from collections.abc import Mapping

import numpy as np


class CellLedger:
    """Mirrors which slots share which cells. Its cell numbers are not llama.cpp's."""

    def __init__(self, cells: int, slots: int) -> None:
        self._reference_counts = np.zeros(cells, np.uint16)
        self._free = array("i", range(cells))
        self._slots = [array("i") for _ in range(slots)]

    @property
    def free(self) -> int:
        return len(self._free)

    def length(self, slot: int) -> int:
        return len(self._slots[slot])

    def extend(self, slot: int, count: int) -> None:
        assert 0 < count <= self.free
        cells = self._free[-count:]
        del self._free[-count:]
        self._reference_counts[cells] = 1
        self._slots[slot] += cells

    def share(self, source: int, target: int, length: int) -> None:
        assert not self._slots[target]
        self._slots[target] = self._slots[source][:length]
        self._reference_counts[self._slots[target]] += 1

    def truncate(self, slot: int, length: int) -> None:
        cells = np.asarray(self._slots[slot][length:])
        del self._slots[slot][length:]
        self._reference_counts[cells] -= 1
        self._free.frombytes(cells[self._reference_counts[cells] == 0].tobytes())

    def count_exclusive(self, slot: int) -> int:
        return int(np.count_nonzero(self._reference_counts[self._slots[slot]] == 1))

    def count(self, lengths: Mapping[int, int]) -> int:
        held = np.zeros(len(self._reference_counts), np.bool_)
        for slot, length in lengths.items():
            held[self._slots[slot][:length]] = True
        return int(np.count_nonzero(held))
