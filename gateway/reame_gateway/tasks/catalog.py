"""The tasks that this gateway has open."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from reame.errors import RequestError
from reame_gateway.lazy_imports import preload
from reame_gateway.names import NAME, check_name
from reame_gateway.tasks.models import Models
from reame_gateway.tasks.store import TaskStore, UnreadableTaskError, task_not_found

if TYPE_CHECKING:
    from reame_gateway.tasks.definition import Definition
    from reame_gateway.tasks.task import Task

# Past this many, the least recently used is closed. It is fitted again when it is next needed.
_OPEN_TASKS = 16
_CHECK_INTERVAL_S = 5.0
_TASK_MODULE = "reame_gateway.tasks.task"


class Tasks:
    """The modules that need NumPy and SciPy are imported with the first task, to save memory."""

    def __init__(self, store: TaskStore, models: Models) -> None:
        self._store = store
        self._models = models
        self._open: dict[str, Task] = {}

    async def get(self, name: str, *, insist: bool = False) -> "Task":
        """The task as ARCA has it now. While ARCA is down or slow, an open task is given as it was
        last read, unless the caller insists."""
        if not NAME.fullmatch(name):
            raise task_not_found(name)
        await preload(_TASK_MODULE)
        task = self._open.pop(name) if name in self._open else self._new(name)
        self._open[name] = task
        if not await task.sync(insist=insist):
            self._close(name)
            raise task_not_found(name)
        while len(self._open) > _OPEN_TASKS:
            del self._open[next(iter(self._open))]
        return task

    async def all(self) -> dict[str, "Task | None"]:
        """Read but not fitted, and without closing those in use. An unreadable one is None."""
        tasks: dict[str, Task | None] = {}
        for name in await self._store.names():
            await preload(_TASK_MODULE)
            task = self._open.get(name) or self._new(name)
            try:
                if await task.sync():
                    tasks[name] = task
            except UnreadableTaskError:
                tasks[name] = None
        return tasks

    async def define(self, name: str, definition: "Definition") -> "Task":
        await preload(_TASK_MODULE)
        from reame_gateway.tasks.schema import Schema

        check_name(name)
        Schema(definition.schema)
        task = self._open.get(name) or self._new(name)
        if not await task.sync(insist=True) or task.definition != definition:
            await self._store.define(name, definition)
            await task.sync(insist=True)
        self._open.setdefault(name, task)
        return await self.get(name)

    async def delete(self, name: str) -> None:
        existed = NAME.fullmatch(name) and await self._store.delete(name)
        self._close(name)
        if not existed:
            raise task_not_found(name)

    async def close_deleted(self) -> None:
        """Runs for ever, so that a task which was deleted or erased elsewhere leaves memory too."""
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            for name, task in list(self._open.items()):
                with contextlib.suppress(RequestError):
                    if not await task.sync() and self._open.get(name) is task:
                        self._close(name)

    async def aclose(self) -> None:
        for task in self._open.values():
            task.close()
        await self._store.drain()

    def _close(self, name: str) -> None:
        if task := self._open.pop(name, None):
            task.close()

    def _new(self, name: str) -> "Task":
        from reame_gateway.tasks.task import Task

        return Task(name, self._store, self._models)
