"""The workers that `reame run` starts only when a request first needs them."""

import asyncio

from msgspec.structs import replace

from reame.cli.supervisor import Supervisor
from reame.config.settings import Config, ModelConfig
from reame.errors import UserError, unavailable
from reame.models.catalog import CATALOG
from reame.models.library import identify, name_of
from reame.protocol.heartbeats import ModelKind


class OnDemandWorkers:
    def __init__(self, config: Config, arca_url: str, group: str, *, starts_text: bool) -> None:
        """Without `starts_text`, the language model's worker is started by someone else."""
        self._config = config
        self._arca_url = arca_url
        self._group = group
        self._starts_text = starts_text
        self._starts: dict[str, asyncio.Task[None]] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def start(self, requested: str | None, kind: ModelKind) -> str | None:
        """Returns the name that the model goes by once it is ready, or None if it is unknown."""
        try:
            config = self._text(requested) if kind == "text" else self._encoder(requested, kind)
            if not config or not (name := config.server.model_id):
                return None
            if name not in self._starts:
                self._starts[name] = asyncio.create_task(self._start(name, config))
            # A client that leaves must not abort a download that the next one needs.
            await asyncio.shield(self._starts[name])
        except UserError as error:
            raise unavailable("no_worker", f"The {kind} model did not start: {error}") from None
        return name

    async def stop(self) -> None:
        for task in (tasks := [*self._starts.values(), *self._keepers]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(supervisor.stop() for supervisor in self._supervisors.values()))

    def _text(self, requested: str | None) -> Config | None:
        config = self._config
        if not self._starts_text:
            return None
        if not config.model.path:
            message = "This needs a language model, and Reame was started without one."
            raise unavailable("no_model", message)
        name = config.server.model_id or name_of(identify(config.model.path))
        named = replace(config, server=replace(config.server, model_id=name))
        return named if requested in (None, name) else None

    def _encoder(self, requested: str | None, kind: ModelKind) -> Config | None:
        """A request may start only the configured model or one of the catalog's."""
        reference = self._config.concierge.default_model(kind)
        name = name_of(identify(reference))
        if requested not in (None, name):
            if requested not in CATALOG or CATALOG[requested].kind != kind:
                return None
            reference = name = requested
        return replace(
            self._config,
            model=ModelConfig(reference, threads=self._config.model.threads),
            server=replace(self._config.server, model_id=name),
            worker=replace(self._config.worker, port=0, advertise=None),
        )

    async def _start(self, name: str, config: Config) -> None:
        supervisor = self._supervisors[name] = Supervisor(config, self._arca_url, self._group)
        try:
            await supervisor.start()
        except UserError:
            del self._starts[name]  # The next request tries again.
            raise
        self._keepers.append(asyncio.create_task(supervisor.restart_forever()))
