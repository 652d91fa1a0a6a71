"""The tasks that a gateway keeps in memory."""

import asyncio
import gc
import weakref
from unittest import mock

from reame.system.lifecycle import background
from reame_gateway.tasks import catalog
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.store import Changes, Position


async def test_a_task_that_was_erased_elsewhere_leaves_memory_unasked(monkeypatch):
    monkeypatch.setattr(catalog, "_CHECK_INTERVAL_S", 0)
    store = mock.AsyncMock(**{"is_current.return_value": False})
    store.read.return_value = Changes([Definition({"properties": {"a": {}}})], Position(2), True)
    tasks = catalog.Tasks(store, mock.Mock())
    task = weakref.ref(await tasks.get("private"))
    store.read.return_value = None
    async with background(tasks.close_deleted()):
        while store.read.await_count < 2:  # noqa: ASYNC110
            await asyncio.sleep(0)
        await asyncio.sleep(0.01)
    gc.collect()
    assert task() is None
