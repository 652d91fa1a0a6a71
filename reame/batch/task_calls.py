"""Sets a batch's task up on the gateway, and sends it the rows, many in each request."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from reame.batch.client import Client, Fleet, Reply
from reame.batch.ledger import Ledger
from reame.batch.progress import Progress, tell
from reame.batch.rows import Json
from reame.batch.task_client import TaskClient, in_bodies
from reame.errors import UserError

# A row takes milliseconds or, where a model writes, seconds. So requests start small, and grow
# until one takes about this long, which is also the most that a kill can lose.
_REQUEST_S = 5.0
_FEWEST_ROWS, _MOST_ROWS = 8, 512
_GROWTH = 4
_CONTRADICTIONS_TOLD = 20
_CLEAN_UP_S = 10.0


class Examples(NamedTuple):
    # As the gateway takes them, and the place of each.
    items: Sequence[Json]
    places: Sequence[str]


async def add_examples(task: TaskClient, examples: Examples) -> None:
    contradictions = await task.add_examples(*examples)
    for contradiction in contradictions[:_CONTRADICTIONS_TOLD]:
        tell(contradiction)
    if len(contradictions) > _CONTRADICTIONS_TOLD:
        tell(f"There are {len(contradictions) - _CONTRADICTIONS_TOLD} more contradictions.")


async def create_task(task: TaskClient, definition: Json, examples: Examples) -> None:
    """If an example is refused, no task is left."""
    await task.define(definition)
    try:
        await add_examples(task, examples)
    except UserError:
        await _delete_quietly(task)
        raise


@contextlib.asynccontextmanager
async def temporary_task(client: Client, ledger: Ledger) -> AsyncIterator[TaskClient]:
    """Its name is kept in the ledger, so that the next run removes what a kill left behind."""
    if abandoned := ledger.recall("temporary task"):
        await TaskClient(client, abandoned).delete()
    task = TaskClient(client, f"batch-{secrets.token_hex(6)}")
    ledger.remember("temporary task", task.name)
    try:
        yield task
    finally:
        await _delete_quietly(task)


async def run_pending(client: Client, task: TaskClient, ledger: Ledger) -> str:
    """Returns a summary."""
    fleet = await client.fleet() or Fleet()
    fewest = max(_FEWEST_ROWS, fleet.parallel)
    queue, size = ledger.pending(), fewest
    with contextlib.closing(Progress(ledger.count())) as progress:
        while rows := list(itertools.islice(queue, size)):
            started = time.monotonic()
            results = []
            for requests in in_bodies(row.request for row in rows):
                results += await task.run([request["input"] for request in requests])
            ledger.record(zip(rows, results, strict=True))
            for row, result in zip(rows, results, strict=True):
                progress.advance(row.rows, Reply(result, from_cache=False), fleet)
            growth = min(_GROWTH, _REQUEST_S / (time.monotonic() - started))
            size = max(fewest, min(_MOST_ROWS, int(size * growth)))
        return progress.summary()


async def _delete_quietly(task: TaskClient) -> None:
    """A failure here must not hide the one that is being cleaned up after."""
    with contextlib.suppress(UserError, TimeoutError):
        async with asyncio.timeout(_CLEAN_UP_S):
            await task.delete()
