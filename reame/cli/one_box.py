"""The three roles on one box: ARCA and the gateway in this process, the workers as its children."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

import structlog
import uvloop
from msgspec.structs import replace

from reame.cli.home_arca import hosting_arca
from reame.cli.on_demand import OnDemandWorkers
from reame.config.settings import Config, LoggingConfig
from reame.fleet.arca_link import ArcaLink
from reame.system.lifecycle import Shutdown, first_of
from reame.system.logs import configure_logs
from reame.system.network import address_of
from reame_gateway.routing.registry import Registry
from reame_gateway.service import bind_gateway, running_gateway

if TYPE_CHECKING:
    from reame.cli.concierge_files import ConciergeFiles

log = structlog.get_logger()

_WORKER_POLL_S = 0.2


class OneBox:
    def __init__(
        self,
        config: Config,
        files: "ConciergeFiles | None" = None,
        *,
        model_on_demand: bool = False,
        docs: Path | None = None,
        runs_batches: bool = True,
    ) -> None:
        """With `files`, they are the source of the concierge `default`.

        With `model_on_demand`, the language model is loaded only if a request needs it, and the
        settings need not name one. With `docs`, every chat is answered from that folder.
        `runs_batches` is for a server, which outlasts one command.
        """
        self._model_on_demand = model_on_demand
        self._runs_batches = runs_batches
        self._files = files
        self._docs = docs
        self._config = config
        # Bound first, so that a busy port is reported before a model is downloaded.
        self._listener = bind_gateway(config.server)
        self.url = f"http://{address_of(self._listener)}"
        configure_logs("gateway", config.logging.level or "info")

    @classmethod
    def private(
        cls, config: Config, *, model_on_demand: bool = False, docs: Path | None = None
    ) -> "OneBox":
        """For this process alone: any free port, and a key that no other local user has."""
        server = replace(config.server, host="127.0.0.1", port=0, api_key=secrets.token_urlsafe())
        server = replace(server, api_keys=(), load_on_request=False)
        logging = LoggingConfig(config.logging.level or "warning")
        config = replace(config, server=server, logging=logging)
        return cls(config, model_on_demand=model_on_demand, docs=docs, runs_batches=False)

    @property
    def api_key(self) -> str | None:
        return self._config.server.api_key

    async def serve(self, shutdown: Shutdown, on_ready: Callable[[], None]) -> None:
        config = self._config
        # Other runs may share this ARCA. The group keeps each gateway to its own worker.
        group = secrets.token_hex(8)
        async with contextlib.AsyncExitStack() as stack:
            arca = ArcaLink.configured(config)
            if not config.arca.remote:
                await stack.enter_async_context(hosting_arca(config))
            workers = OnDemandWorkers(config, arca.url, group)
            stack.push_async_callback(workers.stop)
            gateway = running_gateway(
                config,
                self._listener,
                arca,
                shutdown,
                group,
                workers,
                self._docs,
                self._runs_batches,
            )
            registry, concierges, documents = await stack.enter_async_context(gateway)

            async def supervise() -> None:
                if files := self._files:
                    await files.open(concierges)
                if documents:
                    await documents.check()
                if not self._model_on_demand:
                    await workers.start_main()
                    await _await_worker(registry)
                if files:
                    await files.await_models(concierges)
                if documents:
                    await documents.update()
                on_ready()
                await (files.follow(concierges) if files else asyncio.Future())

            await first_of(supervise(), shutdown.requested.wait())

    @contextlib.contextmanager
    def in_background(self) -> Iterator[None]:
        """Serves from another thread, so that this one may block on the terminal."""
        ready: Future[None] = Future()
        loop, shutdown = uvloop.new_event_loop(), Shutdown()

        def work() -> None:
            try:
                loop.run_until_complete(self.serve(shutdown, lambda: ready.set_result(None)))
            except Exception as error:
                if ready.done():
                    raise
                ready.set_exception(error)

        thread = threading.Thread(target=work, name="services", daemon=True)
        thread.start()
        try:
            ready.result()
            yield
        finally:
            loop.call_soon_threadsafe(shutdown.force)
            thread.join()


async def _await_worker(registry: Registry) -> None:
    await registry.refresh(background=True)
    while not registry.ready:
        await asyncio.sleep(_WORKER_POLL_S)
        await registry.refresh(background=True)
