"""Files in ARCA. A file is a hash of numbered parts, and exists once the index lists it.

A batch writes each result as the part that has its line's number. So its output is in the input's
order, a row that two gateways computed is stored once, and nothing is copied at the end.
"""

import contextlib
import time
from collections.abc import AsyncIterator, Iterable
from typing import Literal, cast

import msgspec
from msgspec import Struct

from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import file_key
from reame_gateway.batches.ids import is_id, new_id
from reame_gateway.user_data import StoreError, decode_stored, user_data

FILE_PREFIX = "file-"

Purpose = Literal["batch", "batch_output"]

_FORMAT_VERSION = 1
_INDEX_KEY = file_key("")
_UPLOAD_PART_BYTES = 64 << 10
_PARTS_AT_ONCE = 128


class File(Struct):
    id: str
    filename: str
    purpose: Purpose
    size_bytes: int
    created_at: int
    version: int = _FORMAT_VERSION


class FileStore:
    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def create(self, filename: str, content: bytes) -> File:
        file = File(new_id(FILE_PREFIX), filename, "batch", len(content), int(time.time()))
        try:
            # An empty file has a part too, since a backup finds files by their parts.
            for number, start in enumerate(range(0, len(content) or 1, _UPLOAD_PART_BYTES)):
                await self.add_part(file.id, number, content[start : start + _UPLOAD_PART_BYTES])
            await self._list(file)
        except BaseException:  # ARCA is full, or the client has left.
            with contextlib.suppress(StoreError):
                await self.discard(file.id)
            raise
        return file

    async def add_part(self, file_id: str, number: int, data: bytes) -> None:
        async with user_data(self._arca) as client:
            await client.hsetnx(file_key(file_id), str(number), data)

    async def remove_parts(self, file_id: str, numbers: Iterable[int]) -> None:
        if fields := list(map(str, numbers)):
            async with user_data(self._arca) as client:
                await client.hdel(file_key(file_id), *fields)

    async def part_numbers(self, file_id: str) -> set[int]:
        async with user_data(self._arca) as client:
            return set(map(int, await client.hkeys(file_key(file_id))))

    async def count_parts(self, file_id: str) -> int:
        async with user_data(self._arca) as client:
            return await client.hlen(file_key(file_id))

    async def publish(self, file_id: str, filename: str) -> None:
        """Makes a file of the parts that a batch has added."""
        size_bytes = sum([len(piece) async for piece in self.content(file_id)])
        await self._list(File(file_id, filename, "batch_output", size_bytes, int(time.time())))

    async def content(self, file_id: str) -> AsyncIterator[bytes]:
        """A piece at a time, since an output may be far larger than any upload."""
        fields = list(map(str, sorted(await self.part_numbers(file_id))))
        for start in range(0, len(fields), _PARTS_AT_ONCE):
            async with user_data(self._arca) as client:
                parts = await client.hmget(file_key(file_id), fields[start:][:_PARTS_AT_ONCE])
            if None in parts:
                raise _not_found()
            yield b"".join(cast(list[bytes], parts))

    async def describe(self, file_id: str) -> File:
        async with user_data(self._arca) as client:
            value = await client.hget(_INDEX_KEY, file_id) if is_id(file_id, FILE_PREFIX) else None
        if not value:
            raise _not_found()
        return _decode(value)

    async def all(self) -> list[File]:
        async with user_data(self._arca) as client:
            return list(map(_decode, await client.hvals(_INDEX_KEY)))

    async def discard(self, file_id: str) -> None:
        async with user_data(self._arca) as client:
            await client.unlink(file_key(file_id))
            await client.hdel(_INDEX_KEY, file_id)

    async def _list(self, file: File) -> None:
        async with user_data(self._arca) as client:
            await client.hset(_INDEX_KEY, file.id, msgspec.json.encode(file))


def _decode(value: bytes | str) -> File:
    return decode_stored(value, File, _FORMAT_VERSION, "file")


def _not_found() -> RequestError:
    message = "There is no such file: upload one with POST /v1/files."
    return RequestError(Problem(404, "file_not_found", message))
