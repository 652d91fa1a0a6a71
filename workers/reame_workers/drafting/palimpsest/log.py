"""The log of this box's answers, on disk. docs/formats.md describes its format.

Each process appends to its own files, so no lock is needed and nothing is ever written after a torn
record. The oldest files are deleted when the log exceeds its budget.
"""

import contextlib
import os
import secrets
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import xxhash

FORMAT_VERSION = 1

_FILE_HEADER = b"REAMEPAL" + struct.pack("<I", FORMAT_VERSION)
# Checksum of all that follows, id, tenant, and the size of the tokens.
_RECORD = struct.Struct("<8s8s16sI")
_FILES_IN_BUDGET = 16
# Even the smallest file takes one block of the disk.
_LEAST_FILE_BYTES = 4096

NO_TENANT = bytes(16)


class Record(NamedTuple):
    # A random id, to recognise an answer that arrives from both the log and ARCA.
    id: bytes
    # A hash of the cache salt.
    tenant: bytes
    # Little-endian u32.
    tokens: bytes


def encode_record(record: Record) -> bytes:
    body = _RECORD.pack(b"", record.id, record.tenant, len(record.tokens))[8:] + record.tokens
    return xxhash.xxh3_64_digest(body) + body


def decode_file(data: bytes) -> Iterator[Record]:
    """The records before the first damage."""
    at = len(_FILE_HEADER)
    while data.startswith(_FILE_HEADER) and at + _RECORD.size <= len(data):
        checksum, record_id, tenant, size = _RECORD.unpack_from(data, at)
        end = at + _RECORD.size + size
        if xxhash.xxh3_64_digest(data[at + 8 : end]) != checksum:
            return
        yield Record(record_id, tenant, data[end - size : end])
        at = end


class ArchiveLog:
    def __init__(self, directory: Path, budget_bytes: int) -> None:
        self._directory = directory
        self._budget_bytes = budget_bytes
        self._current: Path | None = None

    def read(self) -> Iterator[list[Record]]:
        """File by file, oldest first."""
        for path, _ in self._files():
            with contextlib.suppress(OSError):
                yield list(decode_file(path.read_bytes()))

    def append(self, record: Record) -> None:
        """Raises OSError."""
        path, self._current = self._current, None
        data = encode_record(record)
        try:
            # No O_CREAT: if another process deleted the file, a new one needs its header.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND) if path else None
        except FileNotFoundError:
            descriptor = None
        if descriptor is None:
            path, data = self._new_path(), _FILE_HEADER + data
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "ab") as file:
            file.write(data)
            full = file.tell() >= self._budget_bytes / _FILES_IN_BUDGET
        self._current = None if full else path

    def _new_path(self) -> Path:
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        files = self._files()
        excess = sum(size for _, size in files) - self._budget_bytes * (1 - 1 / _FILES_IN_BUDGET)
        for path, size in files:
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= size
        return self._directory / f"{time.time_ns()}-{secrets.token_hex(4)}.log"

    def _files(self) -> list[tuple[Path, int]]:
        found = []
        for path in self._directory.glob("*.log"):
            with contextlib.suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime_ns, path, max(stat.st_size, _LEAST_FILE_BYTES)))
        return [(path, size) for _, path, size in sorted(found)]
