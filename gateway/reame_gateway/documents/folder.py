"""Keeps the passages of a folder's files, and reads a file again only when it has changed."""

import asyncio
import contextlib
import hashlib
import os
import stat
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog

from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import document_key
from reame_gateway.concierge.stenografo.files import MAX_FILE_BYTES, SUFFIXES
from reame_gateway.documents.passages import Passage, split_passages
from reame_gateway.documents.reading import Paragraph, read_paragraphs

log = structlog.get_logger()

# The index takes some 30 bytes of memory for each, and 70 while it is built.
_MAX_CHARACTERS = 5_000_000
_TOO_MUCH = f"over {_MAX_CHARACTERS:,} characters of text"
# Parsing these takes seconds, so their text is kept in ARCA.
_SLOW_SUFFIXES = (".pdf", ".docx", ".xlsx")
# Increase this when a change to the readers should reach the files that were read before it.
_READING_VERSION = 1

# A file's inode, size, and times of last write and last change.
_Stamp = tuple[int, ...]


class _File(NamedTuple):
    stamp: _Stamp
    passages: list[Passage]


class Folder:
    def __init__(self, root: Path, arca: ArcaLink, ttl_s: int | None) -> None:
        """Without `ttl_s`, nothing is stored."""
        self.root = root
        self._arca = arca
        self._ttl_s = ttl_s
        self._files: dict[Path, _File] = {}
        self._warnings: set[str] = set()

    async def passages(self) -> list[Passage]:
        """As the files are now. One that cannot be read is named in the log, and has none."""
        stamps, problems = await asyncio.to_thread(self._look)
        self._files = {path: file for path, file in self._files.items() if path in stamps}
        passages: list[Passage] = []
        room = _MAX_CHARACTERS
        for path, stamp in sorted(stamps.items()):
            if path not in self._files or self._files[path].stamp != stamp:
                self._files[path] = _File(stamp, await self._read(path))
            own = self._files[path].passages
            if (room := room - sum(len(passage.text) for passage in own)) < 0:
                problems.append(f"{self._name(path)} and all after it: the folder has {_TOO_MUCH}")
                break
            passages += own
        for problem in set(problems) - self._warnings:
            log.warning(f"skipped {problem}")
        self._warnings = set(problems)
        return passages

    def _look(self) -> tuple[dict[Path, _Stamp], list[str]]:
        """Leaves out hidden files and folders, and Office's lock files."""
        stamps: dict[Path, _Stamp] = {}
        errors: list[OSError] = []
        other_kinds: dict[str, list[Path]] = {}
        for parent, folders, names in os.walk(self.root, onerror=errors.append):
            folders[:] = [name for name in folders if name[0] != "."]
            for path in (Path(parent, name) for name in sorted(names) if name[0] not in ".~"):
                try:
                    found = path.stat()
                except OSError as error:
                    errors.append(error)
                    continue
                if path.suffix.lower() in SUFFIXES and stat.S_ISREG(found.st_mode):
                    stamps[path] = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
                else:
                    other_kinds.setdefault(path.suffix.lower(), []).append(path)
        problems = [f"{self._name(Path(error.filename))}: {error.strerror}" for error in errors]
        for first, *others in other_kinds.values():
            more = f" and {len(others)} more" if others else ""
            problems.append(f"{self._name(first)}{more}: Reame does not read this kind of file")
        return stamps, problems

    async def _read(self, path: Path) -> list[Passage]:
        name = self._name(path)
        try:
            data = await asyncio.to_thread(_content, path)
            paragraphs = await self._paragraphs(path.suffix.lower(), data)
            if sum(len(paragraph.text) for paragraph in paragraphs) > _MAX_CHARACTERS:
                raise UserError(f"the file has {_TOO_MUCH}")
            return await asyncio.to_thread(split_passages, name, paragraphs)
        except UserError as error:
            log.warning(f"skipped {name}: {error}")
        except Exception as error:  # One file that trips a parser must not fail every question.
            log.warning(f"skipped {name}: reading it failed with {type(error).__name__}")
        return []

    async def _paragraphs(self, suffix: str, data: bytes) -> list[Paragraph]:
        if suffix not in _SLOW_SUFFIXES or self._ttl_s is None:
            return await asyncio.to_thread(read_paragraphs, suffix, data)
        key = document_key(f"{_READING_VERSION}:{hashlib.sha256(data).hexdigest()}{suffix}")
        with contextlib.suppress(ArcaUnavailableError, msgspec.DecodeError):
            async with self._arca.use() as client:
                return msgspec.json.decode(await client.get(key) or b"", type=list[Paragraph])
        paragraphs = await asyncio.to_thread(read_paragraphs, suffix, data)
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                await client.set(key, msgspec.json.encode(paragraphs), ex=self._ttl_s)
        return paragraphs

    def _name(self, path: Path) -> str:
        """On one line, since it stands in prompts, answers and the log."""
        return "".join(c if c.isprintable() else "?" for c in str(path.relative_to(self.root)))


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"the file is over {MAX_FILE_BYTES >> 20} MB: split it")
        return path.read_bytes()
    except OSError as error:
        raise UserError(error.strerror) from None
