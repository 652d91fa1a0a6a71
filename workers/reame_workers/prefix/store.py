"""A directory of block files under a byte budget, which any number of processes may share.

There is no index: a file's mtime is its last use. The file `usage` holds a running total that may
be too high, and a scan corrects it whenever it exceeds the budget.
"""

import contextlib
import errno
import os
import re
import secrets
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from reame.system.files import PARTIAL_SUFFIX, locked, replacing
from reame_workers.prefix.blocks import end_of

BLOCK_NAME = re.compile(r"[0-9]{1,9}-[0-9a-f]{64}")
# Eviction frees more than is needed, so that one scan serves many writes.
_EVICT_TO = 0.9
# The cache leaves this much of the disk free for data that cannot be recomputed.
_DISK_RESERVE_SHARE, _DISK_RESERVE_BYTES = 0.05, 512 << 20


class BlockStore:
    def __init__(self, directory: Path, budget_bytes: int) -> None:
        self._directory = directory
        self._budget_bytes = budget_bytes

    def identity(self) -> str:
        """A random id that stays with the directory. On a full disk, one for this process."""
        path, fresh = self._directory / "id", secrets.token_hex(8)
        with contextlib.suppress(OSError), self._usage():
            if path.exists() and (stored := path.read_bytes()).isalnum():
                return stored.decode()
            with replacing(path) as partial:
                partial.write_text(fresh)
        return fresh

    def names(self) -> list[str]:
        try:
            return [
                path.name for path in self._directory.iterdir() if BLOCK_NAME.fullmatch(path.name)
            ]
        except OSError:
            return []

    def read(self, name: str) -> bytes | None:
        try:
            return (self._directory / name).read_bytes()
        except OSError:
            return None

    def discard(self, name: str) -> None:
        with contextlib.suppress(OSError):
            (self._directory / name).unlink()

    def touch(self, names: Iterable[str]) -> set[str]:
        """Marks a chain of blocks as used, and returns the names that are not stored.

        The whole chain gets the same time, so a block is never evicted before one that continues
        it.
        """
        now, missing = time.time_ns(), set()
        for name in names:
            try:
                os.utime(self._directory / name, ns=(now, now))
            except OSError:
                missing.add(name)
        return missing

    def write(self, name: str, data: bytes, protected: Collection[str]) -> bool:
        """Returns False if it would fit only by evicting `protected` blocks. Raises OSError."""
        with self._usage() as usage:
            used = self._make_room(usage, len(data), protected)
            if used + len(data) > self._budget_bytes:
                return False
            disk = shutil.disk_usage(self._directory)
            if disk.free - len(data) < min(disk.total * _DISK_RESERVE_SHARE, _DISK_RESERVE_BYTES):
                raise OSError(errno.ENOSPC, "the disk is nearly full")
            # Count it before writing, so that a crash leaves the total too high and not too low.
            _record(usage, used + len(data))
            with replacing(self._directory / name) as partial:
                partial.write_bytes(data)
        return True

    def trim(self) -> None:
        """Recounts the directory and brings it within a budget that may have been lowered."""
        with contextlib.suppress(OSError), self._usage() as usage:
            self._evict(usage, self._budget_bytes, ())

    @contextlib.contextmanager
    def _usage(self) -> Iterator[int]:
        # A user may delete the cache at any time.
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self._directory / "usage") as usage:
            yield usage

    def _make_room(self, usage: int, size: int, protected: Collection[str]) -> int:
        recorded = os.pread(usage, 32, 0).strip()
        if recorded.isdigit() and int(recorded) + size <= self._budget_bytes:
            return int(recorded)
        # Do not evict anything for a block that is larger than the whole budget.
        fits = size <= self._budget_bytes
        target = self._budget_bytes * _EVICT_TO - size if fits else self._budget_bytes
        return self._evict(usage, target, protected)

    def _evict(self, usage: int, target_bytes: float, protected: Collection[str]) -> int:
        """Deletes the least recently used blocks, leaves first, and returns the bytes left."""
        blocks = []
        for path in self._directory.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if BLOCK_NAME.fullmatch(path.name):
                    stat = path.stat()
                    blocks.append((stat.st_mtime_ns, -end_of(path.name), path.name, stat.st_size))
                elif path.name.endswith(PARTIAL_SUFFIX):
                    path.unlink()  # Writers hold the lock, so this file was abandoned.
        used = sum(size for *_, size in blocks)
        for *_, name, size in sorted(blocks):
            if used <= target_bytes:
                break
            if name not in protected:
                self.discard(name)
                used -= size
        _record(usage, used)
        return used


def _record(usage: int, size_bytes: int) -> None:
    os.pwrite(usage, b"%31d\n" % size_bytes, 0)
