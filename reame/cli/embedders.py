"""The embedding workers of `reame run`, each started when a request first needs it."""

import asyncio

from msgspec.structs import replace

from reame.cli.supervisor import Supervisor
from reame.config.settings import Config, ModelConfig
from reame.errors import UserError, unavailable
from reame.models.catalog import CATALOG
from reame.models.library import identify, name_of


class Embedders:
    def __init__(self, config: Config, arca_url: str, group: str) -> None:
        self._config = config
        self._arca_url = arca_url
        self._group = group
        self._starts: dict[str, asyncio.Task[None]] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._keepers: list[asyncio.Task[None]] = []

    async def start(self, requested: str | None) -> str | None:
        """A request may start only the configured model or one of the catalog's."""
        reference = self._config.concierge.embedding_model
        try:
            name = name_of(identify(reference))
            if requested not in (None, name):
                if requested not in CATALOG or not CATALOG[requested].embeds:
                    return None
                reference = name = requested
            if name not in self._starts:
                self._starts[name] = asyncio.create_task(self._start(name, reference))
            # A client that leaves must not abort a download that the next one needs.
            await asyncio.shield(self._starts[name])
        except UserError as error:
            raise unavailable("no_worker", f"The embedding model did not start: {error}") from None
        return name

    async def stop(self) -> None:
        for task in (tasks := [*self._starts.values(), *self._keepers]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(*(supervisor.stop() for supervisor in self._supervisors.values()))

    async def _start(self, name: str, reference: str) -> None:
        config = replace(
            self._config,
            model=ModelConfig(reference, threads=self._config.model.threads),
            server=replace(self._config.server, model_id=name),
            worker=replace(self._config.worker, port=0, advertise=None),
        )
        supervisor = self._supervisors[name] = Supervisor(config, self._arca_url, self._group)
        try:
            await supervisor.start()
        except UserError:
            del self._starts[name]  # The next request tries again.
            raise
        self._keepers.append(asyncio.create_task(supervisor.restart_forever()))
