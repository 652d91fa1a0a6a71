"""A task that this gateway has open: what ARCA has of it, and the predictor fitted from that."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

import structlog

from reame.fleet.arca_link import ArcaUnavailableError
from reame_gateway.tasks.definition import Definition
from reame_gateway.tasks.examples import Example, ExampleSet, Input, cells_of
from reame_gateway.tasks.fitting import Material, fit
from reame_gateway.tasks.models import Models
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.tasks.schema import Schema
from reame_gateway.tasks.store import Changes, Position, TaskStore, task_not_found
from reame_gateway.tasks.vectors import Vectors

log = structlog.get_logger()

# How long a request waits for a refit before the old predictor serves it. Small tasks are refitted
# by then, so a correction on another gateway also teaches the very next request.
_PATIENCE_S = 1.0


class Task:
    definition: Definition
    schema: Schema

    def __init__(self, name: str, store: TaskStore, models: Models) -> None:
        """It has no definition until `sync` has found one."""
        self.name, self.store, self.models = name, store, models
        self.examples = ExampleSet()
        # As stored, including the values that the present schema has no place for.
        self._stored = ExampleSet()
        self._position = Position()
        self._reading = asyncio.Lock()
        self._vectors, self._embedder_versions = Vectors(models.embeddings), frozenset[str]()
        self._predictor: Predictor | None = None
        self._fitting: asyncio.Task[None] | None = None
        # Counts the changes, and says which of them the predictor has and a person made last.
        self._revision = self._fitted_revision = self._persons_revision = 0
        self._changed_at = 0.0

    async def sync(self, *, insist: bool = False) -> bool:
        """Reads what is new, and says whether the task exists.

        While ARCA is down, an open task goes on as it is, unless the caller insists.
        """
        if self._position.length and not insist:
            try:
                if await self.store.is_current(self.name, self._position):
                    return True
            except ArcaUnavailableError:
                return True
        # Once begun, it must finish, or its thread would go on changing the task unguarded.
        return await asyncio.shield(self._read())

    async def predictor(self, *, latest: bool = False) -> Predictor:
        """With `latest`, one that has learned from all that was read. Otherwise the old one serves
        while a long refit runs, if it was fitted for the present definition."""
        self._notice_embedders()
        wanted = self._revision
        while self._fitted_revision < wanted or not self._predictor:
            if not self._fitting or self._fitting.done():
                self._fitting = asyncio.create_task(self._fit())
                self._fitting.add_done_callback(self._log_failure)
            if self._predictor and not latest:
                if self._fitted_revision < self._persons_revision:
                    time_left_s = self._changed_at + _PATIENCE_S - time.monotonic()
                    await asyncio.wait([self._fitting], timeout=max(0, time_left_s))
                if self._predictor:
                    break
            # Awaiting the fit itself would cancel it with the request, and the request with it.
            await asyncio.wait([fitting := self._fitting])
            if fitting.cancelled():
                raise task_not_found(self.name)
            fitting.result()
        return self._predictor

    async def learn(self, examples: Sequence[Example]) -> bool:
        """Stores examples and reads them back. False if the task has been deleted."""
        return await self.store.add(self.name, examples) and await self.sync(insist=True)

    async def examples_as_given(self) -> list[Example]:
        async with self._reading:
            return list(self.examples.as_given())

    async def values_set_aside(self) -> int:
        """How many of the examples' values do not fit the present schema."""
        async with self._reading:
            return self._stored.count_values() - self.examples.count_values()

    def in_own_form(self, given: Input) -> Input:
        """A text and a row of one column are the same input, in whichever form the examples are."""
        match given, self.examples.columns:
            case str(), [column] if column:
                return {column: given}
            case dict(), [""] if len(given) == 1:
                return "".join(cells_of(given).values())
        return given

    def close(self) -> None:
        """Stops its fit, which could take minutes. The requests that wait for it get a 404."""
        if self._fitting:
            self._fitting.cancel()

    async def _read(self) -> bool:
        async with self._reading:
            changes = await self.store.read(self.name, self._position)
            if changes and changes.records:
                await self._apply(changes)
            return changes is not None

    async def _apply(self, changes: Changes) -> None:
        stored = ExampleSet() if changes.from_start else self._stored
        new = [each for each in changes.records if isinstance(each, Example)]
        definitions = [each for each in changes.records if isinstance(each, Definition)]
        await asyncio.to_thread(stored.add_all, new)
        if definitions:
            schema, examples = await asyncio.to_thread(Schema, definitions[-1].schema), ExampleSet()
            await asyncio.to_thread(examples.add_all, schema.fitting(stored.as_given()))
            self.definition, self.schema, self.examples = definitions[-1], schema, examples
            self._predictor = None
        else:
            await asyncio.to_thread(self.examples.add_all, self.schema.fitting(new))
        self._stored, self._position = stored, changes.position
        self._revision += 1
        if any(example.author == "person" for example in new):
            self._persons_revision, self._changed_at = self._revision, time.monotonic()

    def _notice_embedders(self) -> None:
        """Vectors of different models cannot be compared, so a change of them means a new fit."""
        if not self._predictor or not self._predictor.needs_embedders:
            return
        versions = self.models.embedder_versions()
        if versions - self._embedder_versions:
            if self._embedder_versions - versions:
                self._vectors, self._predictor = Vectors(self.models.embeddings), None
            self._embedder_versions = versions
            self._revision += 1

    async def _fit(self) -> None:
        async with self._reading:
            revision, vectors = self._revision, self._vectors
            examples = await asyncio.to_thread(self.examples.merged)
            material = Material(self.definition, self.schema, examples)
        predictor = await fit(material, vectors, self.models)
        if self.schema is material.schema and self._vectors is vectors:
            self._predictor, self._fitted_revision = predictor, revision
            self._embedder_versions |= self.models.embedder_versions()

    def _log_failure(self, fitting: asyncio.Task[None]) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            if error := fitting.exception():
                log.warning("could not fit a task", task=self.name, error=type(error).__name__)
