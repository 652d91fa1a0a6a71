"""Keeps as many models loaded as fit in memory, and never unloads one that is answering."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field

import structlog

from reame.cli.supervisor import Supervisor
from reame.config.settings import Config
from reame.errors import UserError, bad_request
from reame.models.inventory import Facts
from reame.system.lifecycle import Occupancy
from reame_workers.backends.reservations import MemoryReservation, unreserved_bytes
from reame_workers.backends.sizing import Footprint, least_bytes, useful_bytes
from reame_workers.machine import available_bytes

log = structlog.get_logger()

# The requests that a model was loaded for reach it within this time.
_ARRIVAL_S = 0.5


@dataclass
class _Model:
    config: Config
    # None for one that is never unloaded.
    facts: Facts | None
    supervisor: Supervisor
    loading: asyncio.Task[None] = field(init=False)
    restarting: asyncio.Task[None] | None = None
    requests: Occupancy = field(default_factory=Occupancy)
    used_at: float = field(default_factory=time.monotonic)

    @property
    def is_ready(self) -> bool:
        return self.restarting is not None

    @property
    def weight_bytes(self) -> int:
        return self.facts.size_bytes if self.facts else 0


class LoadedModels:
    def __init__(self, new_supervisor: Callable[[Config], Supervisor]) -> None:
        self._new_supervisor = new_supervisor
        # Those that are loaded or loading.
        self._models: dict[str, _Model] = {}
        self._unloading: _Model | None = None
        self._unloaded: dict[str, _Model] = {}
        # One model loads at a time, since each sizes its KV pool from what the others left.
        self._memory = asyncio.Lock()
        self.on_unload: Callable[[str], None] = lambda _name: None

    @property
    def running(self) -> set[str]:
        """The models that should have a worker now, even if it has just died."""
        return {name for name, model in self._models.items() if model.is_ready}

    async def load(self, name: str, config: Config, facts: Facts | None = None) -> None:
        """Returns when the model is ready. Without `facts`, no room is made for it or by it."""
        if name not in self._models:
            model = self._models[name] = _Model(config, facts, self._new_supervisor(config))
            model.loading = asyncio.create_task(self._load(name, model))
        # A client that leaves must not abort a start that the next one needs.
        await asyncio.shield(self._models[name].loading)

    def allow_unloading(self, name: str, facts: Facts) -> None:
        self._models[name].facts = facts

    @contextlib.asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        """Keeps the model loaded for the length of the block, and loads it again if need be."""
        while not ((model := self._models.get(name)) and model.is_ready):
            if not (model := model or self._unloaded.get(name)):
                raise UserError("it is not on this box")
            await self.load(name, model.config, model.facts)
        with model.requests.held():
            try:
                yield
            finally:
                model.used_at = time.monotonic()

    async def stop(self) -> None:
        models = [*self._models.values(), *filter(None, [self._unloading])]
        tasks = [task for model in models for task in (model.loading, model.restarting) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(model.supervisor.stop() for model in models))

    async def _load(self, name: str, model: _Model) -> None:
        try:
            if model.facts:
                async with self._memory:
                    await self._make_room(name, model.facts, model.config)
                    with self._weights_reserved():
                        await model.supervisor.start()
            else:
                await model.supervisor.start()
        except Exception:
            del self._models[name]  # The next request tries again.
            raise
        model.used_at = time.monotonic()
        model.restarting = asyncio.create_task(model.supervisor.restart_forever())

    async def _make_room(self, name: str, facts: Facts, config: Config) -> None:
        footprint = Footprint(facts.trained_context, facts.size_bytes, facts.kv_token_bytes)
        held = sum(model.supervisor.resident_bytes() for model in self._unloadable().values())
        if least_bytes(footprint) > (most := available_bytes() + held):
            message = (
                f"The model {name!r} needs over {least_bytes(footprint) >> 20} MB, and at most "
                f"{most >> 20} MB can be freed on this server. Choose a smaller one."
            )
            raise bad_request(message, "model", "model_too_large")
        # With nothing left to unload, the worker makes do with a smaller pool.
        wanted = useful_bytes(footprint, config)
        while (others := self._unloadable()) and self._free_bytes() < wanted:
            await self._unload(min(others, key=lambda each: _claim(others[each])))

    async def _unload(self, name: str) -> None:
        model = self._models[name]
        await asyncio.sleep(model.used_at + _ARRIVAL_S - time.monotonic())
        # From here on its new requests wait their turn, or a busy model would never give way.
        self._unloading = self._unloaded[name] = self._models.pop(name)
        log.info("unloading a model to make room", model=name, requests=model.requests.count)
        await model.requests.emptied()
        assert model.restarting
        model.restarting.cancel()
        await model.supervisor.stop()
        self._unloading = None
        self.on_unload(name)

    def _unloadable(self) -> dict[str, _Model]:
        return {name: each for name, each in self._models.items() if each.facts and each.is_ready}

    def _free_bytes(self) -> int:
        return unreserved_bytes() - self._weight_bytes()

    def _weight_bytes(self) -> int:
        """Weights are mapped files, which the system counts as free although they are in use."""
        return sum(model.weight_bytes for model in self._unloadable().values())

    @contextlib.contextmanager
    def _weights_reserved(self) -> Iterator[None]:
        """Keeps a worker that is starting from planning its pool over the others' weights."""
        reservation = MemoryReservation(size := self._weight_bytes())
        try:
            yield
        finally:
            reservation.mark_committed(size)


def _claim(model: _Model) -> tuple[bool, float]:
    """An idle model has less claim to its memory than a busy one, and less the longer it idled."""
    return model.requests.count > 0, model.used_at
