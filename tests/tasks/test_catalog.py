"""The tasks that a gateway keeps in memory."""

import asyncio
import gc
import weakref
from unittest import mock

import pytest

from reame.errors import RequestError
from reame.system.lifecycle import background
from reame_gateway.tasks import catalog
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.store import Changes, Position


@pytest.fixture
def store():
    store = mock.AsyncMock(**{"is_current.return_value": False})
    definition = Definition({"properties": {"a": {"enum": ["x", "y"]}}})
    store.read.return_value = Changes([definition], Position(2), True)
    return store


async def test_a_task_that_was_erased_elsewhere_leaves_memory_unasked(store, monkeypatch):
    monkeypatch.setattr(catalog, "_CHECK_INTERVAL_S", 0)
    tasks = catalog.Tasks(store, mock.Mock())
    task = weakref.ref(await tasks.get("private"))
    store.read.return_value = None
    async with background(tasks.close_deleted()):
        while store.read.await_count < 2:  # noqa: ASYNC110
            await asyncio.sleep(0)
        await asyncio.sleep(0.01)
    gc.collect()
    assert task() is None


@pytest.mark.parametrize("is_elsewhere", [False, True])
async def test_deleting_a_task_stops_its_fit_and_answers_those_who_wait(store, is_elsewhere):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def embedders_that_never_come():
        started.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    tasks = catalog.Tasks(store, mock.Mock(embedders=embedders_that_never_come))
    waiting = asyncio.create_task((await tasks.get("large")).predictor())
    await started.wait()
    if is_elsewhere:
        store.read.return_value = None
        with pytest.raises(RequestError):
            await tasks.get("large")
    else:
        await tasks.delete("large")
    with pytest.raises(RequestError, match="There is no task 'large'"):
        await asyncio.wait_for(waiting, 10)
    assert stopped.is_set()
