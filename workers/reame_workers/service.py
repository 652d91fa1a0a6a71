"""Starts a worker: checks its settings, loads its model, and joins it to the fleet."""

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
from reame_workers.fleet.address import bind_worker
from reame_workers.fleet.member import Member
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
    member = Member(worker, ArcaLink(arca_url, config.arca.password), config, url, group)
    run_service(lambda shutdown: member.serve(listener, shutdown, on_ready))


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
