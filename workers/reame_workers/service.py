"""A worker's life: load the model, serve, drain, and leave its blocks on disk."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Callable

import structlog
import uvloop

from reame.arca_link import ArcaLink
from reame.config import Config
from reame.fleet import WORKERS, Heartbeat
from reame.http import serving
from reame.lifecycle import Shutdown, first_of, run_service
from reame.models.gguf_file import content_digest
from reame.models.library import obtain
from reame.presence import Presence
from reame_workers.address import bind_worker
from reame_workers.assembly import Worker
from reame_workers.backends.llama.loading import load_llama
from reame_workers.http_face import HttpFace
from reame_workers.machine import usable_cores

log = structlog.get_logger()


def run_worker(
    reference: str,
    arca_url: str,
    config: Config,
    group: str = "",
    on_ready: Callable[[], object] = lambda: None,
) -> None:
    # What can be wrong in the settings is found before the model is fetched and loaded.
    listener, url = bind_worker(arca_url, config)
    uvloop.run(_check_password(ArcaLink(arca_url, config.arca.password)))
    worker = load_worker(reference, config)
    arca = ArcaLink(arca_url, config.arca.password)
    run_service(
        lambda shutdown: _serve(worker, listener, url, arca, config, shutdown, group, on_ready)
    )


async def _check_password(arca: ArcaLink) -> None:
    async with contextlib.aclosing(arca):
        await arca.check()


def load_worker(reference: str, config: Config) -> Worker:
    model = obtain(reference)
    threads = config.model.threads or usable_cores()
    backend, tokenizer = load_llama(model.path, config, threads)
    name = config.server.model_id or model.name
    worker = Worker(backend, tokenizer, name, content_digest(model.path), config)
    traits = backend.traits
    log.info(
        "model loaded",
        model=name,
        engine=traits.engine,
        threads=threads,
        context_tokens=traits.context_tokens,
        kv_pool_tokens=traits.pool_cells,
        kv_type=traits.kv_type,
        parallel=traits.parallel,
    )
    if worker.limitations:
        log.warning("this model's state cannot be cut", cannot_use=list(worker.limitations))
    return worker


async def _serve(
    worker: Worker,
    listener: socket.socket,
    url: str,
    arca: ArcaLink,
    config: Config,
    shutdown: Shutdown,
    group: str,
    on_ready: Callable[[], object],
) -> None:
    worker_id, token = f"w-{secrets.token_hex(4)}", secrets.token_urlsafe(32)
    started_at = int(time.time())
    face = HttpFace(worker, token, config.server)

    def describe() -> Heartbeat:
        return Heartbeat(
            worker_id,
            url,
            token,
            worker.card(),
            worker.meter.pace,
            started_at,
            dict(face.requests_by_gateway),
            group=group,
            draining=face.draining,
        )

    presence = Presence(arca, WORKERS, describe)
    async with contextlib.aclosing(arca), serving(face.app, listener), presence.kept():
        log.info("worker ready", worker=worker_id, url=url)
        on_ready()
        await first_of(shutdown.requested.wait(), asyncio.wrap_future(worker.thread.ended))
        face.draining = True
        await presence.announce()
        await face.occupancy.drained(shutdown)
    worker.thread.stop()
    await asyncio.wrap_future(worker.thread.ended)
