"""Writes Reame's own files: for their owner alone, and whole or not at all."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from reame.errors import UserError

PARTIAL_SUFFIX = ".partial"


def private_directory(path: Path) -> Path:
    """Makes the directory, and any missing parent, for its owner alone."""
    try:
        for directory in (*reversed(path.parents), path):
            if not directory.is_dir():
                directory.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create the directory {path}: {error.strerror}") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise UserError(f"cannot write in {path}: check its owner and permissions")
    return path


def open_private(path: Path) -> int:
    """Opens a file for reading and writing, creating it for its owner alone."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


@contextlib.contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yields a temporary file that takes `path`'s place only if the block completes.

    `durable` syncs it first. Use it for files that have no checksum, where a write torn by a
    power cut would go unnoticed.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    descriptor = open_private(partial)
    try:
        yield partial
        if durable:
            os.fsync(descriptor)
        partial.replace(path)
    finally:
        os.close(descriptor)
        partial.unlink(missing_ok=True)


def sync_directory(path: Path) -> None:
    """Makes a file's new name outlast a power cut, where the file system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[int]:
    """Holds a lock across processes, and yields the file. A killed holder releases it."""
    descriptor = open_private(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)
