"""Tracks memory that workers have allocated but not yet touched.

The system reports such memory as free, so a second worker would plan to use it too. Each
reservation is a file that holds a number of bytes, and it counts while its worker keeps the file
locked. If the file cannot be written, the worker runs without a reservation.
"""

import contextlib
import fcntl
import os
import secrets
import weakref
from pathlib import Path

from reame.config.settings import home
from reame.errors import UserError
from reame.system.files import open_private, private_directory
from reame_workers.machine import available_bytes


class MemoryReservation:
    def __init__(self, size: int) -> None:
        self._size = size
        self._descriptor: int | None = None
        with contextlib.suppress(OSError, UserError):
            self._descriptor = open_private(private_directory(_folder()) / secrets.token_hex(8))
            weakref.finalize(self, os.close, self._descriptor)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        self._publish()

    def mark_committed(self, size: int) -> None:
        """Shrinks the reservation by bytes that were touched, which the system now counts as
        used."""
        self._size = max(0, self._size - size)
        self._publish()

    def _publish(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.pwrite(self._descriptor, self._size.to_bytes(8, "little"), 0)


def unreserved_bytes() -> int:
    return max(0, available_bytes() - sum(map(_reserved, _folder().glob("*"))))


def _reserved(path: Path) -> int:
    with contextlib.suppress(OSError), path.open("rb") as file:
        size = file.read(8)
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int.from_bytes(size, "little")
        if size:  # An empty file may belong to a worker that is about to lock it.
            path.unlink()
    return 0


def _folder() -> Path:
    # Workers of every release must see each other's reservations, so the name cannot change.
    return home() / "claims"
