"""The time of the current command, and when each key was last used."""

import mmap
import time

_SLOTS = 1 << 21


class Clock:
    """Advances only when it is ticked, so that no key expires in the middle of a command."""

    def __init__(self) -> None:
        self.now_us = self.now_ms = 0
        self.tick()

    def tick(self) -> None:
        self.now_us = time.time_ns() // 1000
        self.now_ms = self.now_us // 1000


class Recency:
    """Writing to disk on every read would halve the rate of GET, so uses are noted in memory.

    The table has a fixed size, and a collision only makes a key look more recent than it is.
    A key's time is written to disk only when eviction is about to choose that key.
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        # A mapping takes memory only where it is written.
        self._used_us = memoryview(mmap.mmap(-1, _SLOTS * 8, mmap.MAP_PRIVATE)).cast("q")

    def note(self, key: bytes) -> None:
        self._used_us[hash(key) % _SLOTS] = self.clock.now_us

    def last_use_us(self, key: bytes) -> int:
        return self._used_us[hash(key) % _SLOTS]
