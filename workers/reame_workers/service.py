"""Starts a worker: checks its settings, loads its model, and joins it to the fleet."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import structlog
import uvloop
from msgspec.structs import replace

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.fleet.erasure import adopt_blocks_directory
from reame.models.gguf_file import content_digest, shards
from reame.models.gguf_header import read_header
from reame.models.library import LocalModel, obtain
from reame.models.nuc.file import is_nuc
from reame.system.lifecycle import Shutdown, background, run_service
from reame_workers.backends.choice import load_encoder, load_model
from reame_workers.drafting.draft_model import DraftModel, check_vocabulary
from reame_workers.encoder_worker import EncoderWorker
from reame_workers.fleet.address import bind_worker
from reame_workers.fleet.member import FleetMember
from reame_workers.machine import usable_cores
from reame_workers.text_worker import TextWorker

log = structlog.get_logger()

_DRAFT_KV_MB = 192


def run_worker(
    reference: str,
    arca_url: str,
    config: Config,
    group: str = "",
    on_ready: Callable[[], object] = lambda: None,
) -> None:
    # Check the address and the password first, because fetching and loading a model is slow.
    listener, url = bind_worker(arca_url, config)
    uvloop.run(_check_password(ArcaLink(arca_url, config.arca.password)))
    adopt_blocks_directory(config)
    worker = load_worker(reference, config)
    member = FleetMember(worker, ArcaLink(arca_url, config.arca.password), config, url, group)

    async def serve(shutdown: Shutdown) -> None:
        async with background(worker.watchdog.watch()):
            await member.serve(listener, shutdown, on_ready)

    run_service(serve)


async def _check_password(arca: ArcaLink) -> None:
    async with contextlib.aclosing(arca):
        await arca.check()


def load_worker(reference: str, config: Config) -> TextWorker | EncoderWorker:
    model, speculative = obtain(reference), config.speculative
    header = None if is_nuc(model.path) else read_header(shards(model.path)[0])
    if header and (header.embeds or header.reranks):
        return _load_encoder(model, config)
    draft = (
        obtain(speculative.draft_model_path)
        if speculative.enabled and speculative.draft_model_path
        else None
    )
    # Loading runs the model, and OpenMP keeps a thread pool for every thread that has done so. With
    # more pool threads than cores it stops spinning at barriers, which slows every step. Loading on
    # a temporary thread frees that pool.
    with ThreadPoolExecutor(1) as loader:
        return loader.submit(_load, model, draft, config).result()


def _load_encoder(model: LocalModel, config: Config) -> EncoderWorker:
    threads, name = config.model.threads or usable_cores(), config.server.model_id or model.name
    encoder, reason = load_encoder(model.path, config, threads)
    log.info(
        "encoder loaded",
        model=name,
        engine=encoder.engine,
        why=reason,
        context_tokens=encoder.context_tokens,
    )
    return EncoderWorker(encoder, name, content_digest(model.path), config)


def _for_drafting(config: Config) -> Config:
    return Config(
        model=replace(config.model, context_length=None),
        memory=replace(config.memory, kv_mb=_DRAFT_KV_MB),
    )


def _load(model: LocalModel, drafter: LocalModel | None, config: Config) -> TextWorker:
    threads = config.model.threads or usable_cores()
    # The draft model loads first, so that the main model's KV pool is sized from what is left.
    draft = load_model(drafter.path, _for_drafting(config), threads) if drafter else None
    backend, tokenizer, digest, reason = load_model(model.path, config, threads)
    if draft:
        check_vocabulary(draft.tokenizer, tokenizer)
    draft_model = draft and DraftModel(draft.backend, min(draft.tokenizer.size, tokenizer.size))
    name = config.server.model_id or model.name
    worker = TextWorker(backend, tokenizer, name, digest, config, draft_model)
    traits = backend.traits
    log.info(
        "model loaded",
        model=name,
        engine=traits.engine,
        why=reason,
        threads=threads,
        context_tokens=traits.context_tokens,
        kv_pool_tokens=traits.pool_cells,
        kv_type=traits.kv_type,
        parallel=traits.parallel,
    )
    if worker.limitations:
        log.warning("this model's state cannot be cut", cannot_use=list(worker.limitations))
    return worker
