"""A backup's file, in version 1: a header, items, and a checksum. docs/backups.md has its bytes."""

import contextlib
import hashlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from reame.errors import UserError
from reame.fleet.backup.shapes import Entry
from reame.system.files import replacing, sync_directory

FORMAT_VERSION = 1

_MAGIC = b"REAMEBAK"
_HEADER = struct.Struct("<8sI")
_SIZE = struct.Struct("<I")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# A page ends with the entry that takes it past this size.
_PAGE_BYTES = 1 << 20


class Item(Struct, tag="item"):
    kind: str
    name: str
    # Its entry in each index that lists it, by the index's key.
    listed: dict[str, Entry]


class Page(Struct, tag="page"):
    """Some of the entries of one key. It belongs to the last item before it."""

    key: str
    entries: list[Entry]


_decode = msgspec.msgpack.Decoder(Item | Page).decode


class BackupWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._checksum = hashlib.sha256()
        self._write(_HEADER.pack(_MAGIC, FORMAT_VERSION))

    @contextlib.contextmanager
    def item(self, item: Item) -> Iterator[None]:
        """If the block raises, the item and its pages are taken out again."""
        start, checksum = self._file.tell(), self._checksum.copy()
        self._add(item)
        try:
            yield
        except Exception:
            self._file.truncate(self._file.seek(start))
            self._checksum = checksum
            raise

    def add_entries(self, key: str, entries: list[Entry]) -> None:
        start = size_bytes = 0
        for end, entry in enumerate(entries, 1):
            size_bytes += sum(map(len, entry))
            if size_bytes >= _PAGE_BYTES or end == len(entries):
                self._add(Page(key, entries[start:end]))
                start, size_bytes = end, 0

    def finish(self) -> None:
        self._file.write(self._checksum.digest())

    def _add(self, record: Item | Page) -> None:
        data = msgspec.msgpack.encode(record)
        self._write(_SIZE.pack(len(data)) + data)

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._checksum.update(data)


@contextlib.contextmanager
def writing_backup(path: Path) -> Iterator[BackupWriter]:
    """The file appears, or takes the place of an earlier backup, only if the block completes."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not _may_replace(target):
            raise UserError(f"{path} exists, and is no backup: name another file")
        with replacing(target, durable=True) as partial, partial.open("wb") as file:
            yield (writer := BackupWriter(file))
            writer.finish()
        sync_directory(target.parent)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _may_replace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MAGIC.startswith(file.read(len(_MAGIC)))


class BackupReader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        """Reads the whole file, and raises UserError if any of it is wrong."""
        self._path, self._descriptor = path, file.fileno()
        self._end = os.fstat(self._descriptor).st_size - _CHECKSUM_BYTES
        self._check_header()
        self._check_checksum()
        # Where the items of each kind start.
        self._starts: dict[str, int] = {}
        for offset, record in self._records(_HEADER.size):
            if isinstance(record, Item):
                self._starts.setdefault(record.kind, offset)

    @property
    def kinds(self) -> set[str]:
        return set(self._starts)

    def items(self, kind: str) -> Iterator[tuple[Item, Iterator[Page]]]:
        for offset, record in self._records(self._starts.get(kind, self._end)):
            if isinstance(record, Item):
                if record.kind != kind:
                    return
                yield record, self._pages_after(offset)

    def _pages_after(self, item_offset: int) -> Iterator[Page]:
        records = self._records(item_offset)
        next(records)
        for _, record in records:
            if isinstance(record, Item):
                return
            yield record

    def _records(self, offset: int) -> Iterator[tuple[int, Item | Page]]:
        while offset < self._end:
            (size,) = _SIZE.unpack(self._read(offset, _SIZE.size))
            if (end := offset + _SIZE.size + size) > self._end:
                raise self._damaged()
            try:
                record = _decode(self._read(offset + _SIZE.size, size))
            except ValueError:
                raise self._damaged() from None
            yield offset, record
            offset = end

    def _check_header(self) -> None:
        if not _MAGIC.startswith(os.pread(self._descriptor, len(_MAGIC), 0)):
            raise UserError(f"{self._path} is no backup: name a file that `reame backup` wrote")
        _, version = _HEADER.unpack(self._read(0, _HEADER.size))
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self._path} has format {version}, and this Reame reads up to {FORMAT_VERSION}: "
                "upgrade Reame"
            )

    def _check_checksum(self) -> None:
        checksum = hashlib.sha256()
        for offset in range(0, self._end, _PAGE_BYTES):
            checksum.update(self._read(offset, min(_PAGE_BYTES, self._end - offset)))
        if self._end < _HEADER.size or checksum.digest() != self._read(self._end, _CHECKSUM_BYTES):
            raise self._damaged()

    def _read(self, offset: int, size: int) -> bytes:
        if len(data := os.pread(self._descriptor, size, offset)) < size:
            raise self._damaged()
        return data

    def _damaged(self) -> UserError:
        return UserError(
            f"{self._path} is cut short or damaged: copy it again from where it was made, "
            "or restore an earlier backup"
        )


@contextlib.contextmanager
def reading_backup(path: Path) -> Iterator[BackupReader]:
    """The file stays open, so a new backup may take its name meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            if path.exists() and not path.is_file():
                raise UserError(f"{path} is not a plain file, and a backup is read twice")
            reader = BackupReader(path, stack.enter_context(path.open("rb")))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        yield reader
