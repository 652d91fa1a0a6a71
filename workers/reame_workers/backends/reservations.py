"""Memory that a home's workers have planned on but not yet touched, so the system calls it free.

Each claim is a file with a number of bytes, and counts while its worker holds a lock on it.
A full or read-only home costs the claim, never the worker.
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
        """This much has been touched, and the system now counts it as used."""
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
        if size:  # An empty one may be about to be locked.
            path.unlink()
    return 0


def _folder() -> Path:
    return home() / "claims"
