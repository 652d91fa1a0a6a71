"""Which models a request may start under `reame run`, and with which settings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator

from msgspec.structs import replace

from reame.cli.loaded_models import LoadedModels
from reame.cli.options import required_model
from reame.cli.supervisor import Supervisor
from reame.config.settings import Config, ModelConfig
from reame.errors import UserError, unavailable
from reame.models import library
from reame.models.catalog import CATALOG
from reame.models.inventory import Listed, facts_of, find_local, local_models
from reame.protocol.heartbeats import ModelKind
from reame_gateway.routing.model_host import ServedModel
from reame_workers.backends.sizing import encoder_context, longest_context


class OnDemandWorkers:
    """The gateway's `ModelHost`. The *main* model is the one that the command named."""

    def __init__(self, config: Config, arca_url: str, group: str) -> None:
        self._config = config
        self._loaded = LoadedModels(lambda its_config: Supervisor(its_config, arca_url, group))
        # Known once it has been fetched and started.
        self._main: Listed | None = None
        self._is_starting = False

    @property
    def default_model(self) -> str | None:
        return self._main.name if self._main and self._main.facts.kind == "text" else None

    @property
    def standing_by(self) -> bool:
        if not self._config.model.path:
            return not self._loaded.running
        return self._main is not None and self._main.name not in self._loaded.running

    async def start_main(self) -> None:
        """Raises UserError. Until it returns, requests are told that no worker is ready."""
        self._is_starting = True
        await self._load_main()
        self._is_starting = False

    async def stop(self) -> None:
        await self._loaded.stop()

    def on_unload(self, callback: Callable[[str], None]) -> None:
        self._loaded.on_unload = callback

    async def models(self) -> list[ServedModel]:
        models = [self._main] if self._main else []
        if self._config.server.load_on_request:
            others = await asyncio.to_thread(local_models)
            models += [model for model in others if not self._is_main(model)]
        return list(map(self._describe, models))

    async def find(self, requested: str) -> ServedModel | None:
        model = await self._find(requested)
        return self._describe(model) if model else None

    async def start(self, requested: str | None, kind: ModelKind) -> str | None:
        with _as_unavailable(f"The {kind} model"):
            if kind != "text" and (reference := self._usual_encoder(requested, kind)):
                name = library.name_of(reference)
                await self._loaded.load(name, self._encoder_config(name, reference))
                return name
            if self._is_starting:
                return None
            model = await self._find(requested) if requested else None
            if not model or model.facts.kind != kind:
                return await self._main_on_demand(requested) if kind == "text" else None
            await self._loaded.load(model.name, self._config_for(model), model.facts)
            return model.name

    @contextlib.asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[None]:
        with _as_unavailable(f"The model {name!r}"):
            async with self._loaded.holding(name):
                yield

    async def _main_on_demand(self, requested: str | None) -> str | None:
        if not self._config.model.path:
            message = "This needs a language model, and Reame was started without one."
            raise unavailable("no_model", message)
        if self._main or requested not in (None, self._main_name()):
            return None
        return await self._load_main()

    def _main_name(self) -> str:
        return self._config.server.model_id or library.name_of(required_model(self._config))

    async def _load_main(self) -> str:
        name = self._main_name()
        await self._loaded.load(name, self._config)
        path = library.obtain(required_model(self._config)).path
        self._main = Listed(name, path, "Reame", await asyncio.to_thread(facts_of, path))
        self._loaded.allow_unloading(name, self._main.facts)
        return name

    def _is_main(self, model: Listed) -> bool:
        main = self._main
        return main is not None and (model.name == main.name or model.path == main.path)

    async def _find(self, requested: str) -> Listed | None:
        if self._main and self._main.name in (requested, f"{requested}:latest"):
            return self._main
        if not self._config.server.load_on_request:
            return None
        model = await asyncio.to_thread(find_local, requested)
        return self._main if model and self._is_main(model) else model

    def _describe(self, model: Listed) -> ServedModel:
        facts = model.facts
        context = longest_context(facts.trained_context, self._config)
        if facts.kind != "text":
            context = encoder_context(facts.trained_context, Config())
        return ServedModel(
            model.name, facts.kind, context, facts.modified_at, None, facts.size_bytes
        )

    def _usual_encoder(self, requested: str | None, kind: ModelKind) -> str | None:
        """The configured one, or one of the catalog's. These are small, and fetched if need be."""
        reference = self._config.concierge.default_model(kind)
        if requested in (None, library.name_of(reference)):
            return reference
        return requested if requested in CATALOG and CATALOG[requested].kind == kind else None

    def _encoder_config(self, name: str, reference: str) -> Config:
        return self._beside_main(name, ModelConfig(reference, threads=self._config.model.threads))

    def _config_for(self, model: Listed) -> Config:
        if model is self._main:
            return self._config
        path = str(model.path)  # Given its name, a worker would fetch a file that had been removed.
        if model.facts.kind != "text":
            return self._encoder_config(model.name, path)
        settings = replace(self._config.model, path=path)
        if (settings.context_length or 0) > model.facts.trained_context:
            settings = replace(settings, context_length=None)
        return self._beside_main(model.name, settings)

    def _beside_main(self, name: str, model: ModelConfig) -> Config:
        """Without the settings that can be right for only one worker."""
        config = self._config
        return replace(
            config,
            model=model,
            server=replace(config.server, model_id=name),
            speculative=replace(config.speculative, draft_model_path=None),
            worker=replace(config.worker, port=0, advertise=None),
        )


@contextlib.contextmanager
def _as_unavailable(subject: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise unavailable("no_worker", f"{subject} did not start: {error}") from None
