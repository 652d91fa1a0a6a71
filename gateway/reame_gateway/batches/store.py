"""Batches in ARCA. Each is a list: what was asked, and then each change of its status.

A change is one command that cannot create the list. So gateways never overwrite each other's, and
none brings back a batch that was erased.
"""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

import msgspec
from msgspec import Struct

from reame.batching.openai_format import Url
from reame.errors import Problem, RequestError
from reame.fleet.arca_link import ArcaLink
from reame.fleet.keys import batch_key
from reame_gateway.batches.files import FILE_PREFIX
from reame_gateway.batches.ids import is_id
from reame_gateway.user_data import decode_stored, user_data

BATCH_PREFIX = "batch_"

Status = Literal["in_progress", "cancelling", "completed", "cancelled", "failed"]

_FORMAT_VERSION = 1
_ALL_KEY, _OPEN_KEY = batch_key(""), batch_key("open")
_OPEN: tuple[Status, ...] = ("in_progress", "cancelling")


class Order(Struct):
    id: str
    created_at: int
    input_file_id: str
    endpoint: Url
    # As it was served when the batch was made, since another gateway may have another default.
    model: str | None
    requests: int
    metadata: dict[str, str] | None
    version: int = _FORMAT_VERSION

    @property
    def output_file_id(self) -> str:
        return self.id.replace(BATCH_PREFIX, FILE_PREFIX) + "0"

    @property
    def error_file_id(self) -> str:
        return self.id.replace(BATCH_PREFIX, FILE_PREFIX) + "1"


class Fault(Struct):
    """Why a batch as a whole failed."""

    code: str
    message: str
    line: int | None = None


class Change(Struct):
    status: Status
    at: int = msgspec.field(default_factory=lambda: int(time.time()))
    # Given when the batch ends.
    completed: int = 0
    failed: int = 0
    faults: tuple[Fault, ...] = ()
    version: int = _FORMAT_VERSION


class Batch(NamedTuple):
    order: Order
    # Up to the first that ends it.
    changes: list[Change]

    @property
    def status(self) -> Status:
        return self.changes[-1].status

    @property
    def is_open(self) -> bool:
        return self.status in _OPEN


class BatchStore:
    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def create(self, order: Order, first: Change) -> Batch:
        batch = Batch(order, [first])
        async with user_data(self._arca) as client:
            await client.rpush(batch_key(order.id), *map(msgspec.json.encode, (order, first)))
            if batch.is_open:
                await client.sadd(_OPEN_KEY, order.id)
            # Last, so that a gateway which dies here leaves no listed batch that never runs.
            await client.sadd(_ALL_KEY, order.id)
        return batch

    async def find(self, batch_id: str) -> Batch | None:
        if not is_id(batch_id, BATCH_PREFIX):
            return None
        async with user_data(self._arca) as client:
            records = await client.lrange(batch_key(batch_id), 0, -1)
        return _decode(records) if records else None

    async def read(self, batch_id: str) -> Batch:
        if batch := await self.find(batch_id):
            return batch
        raise RequestError(Problem(404, "batch_not_found", "There is no such batch."))

    async def add(self, batch_id: str, change: Change) -> None:
        async with user_data(self._arca) as client:
            await client.rpushx(batch_key(batch_id), msgspec.json.encode(change).decode())

    async def close(self, batch_id: str) -> None:
        """Takes it off the list of those that need a gateway."""
        async with user_data(self._arca) as client:
            await client.srem(_OPEN_KEY, batch_id)

    async def ids(self) -> list[str]:
        return await self._members(_ALL_KEY)

    async def open_ids(self) -> list[str]:
        return await self._members(_OPEN_KEY)

    async def _members(self, key: str) -> list[str]:
        """The oldest comes first."""
        async with user_data(self._arca) as client:
            members = cast(set[bytes], await client.smembers(key))
        return sorted(member.decode() for member in members)


def _decode(records: Sequence[bytes | str]) -> Batch:
    batch = Batch(decode_stored(records[0], Order, _FORMAT_VERSION, "batch"), [])
    for record in records[1:]:
        if record == records[0]:  # The first write was sent again, after its reply was lost.
            continue
        batch.changes.append(decode_stored(record, Change, _FORMAT_VERSION, "batch"))
        if not batch.is_open:
            break
    return batch
