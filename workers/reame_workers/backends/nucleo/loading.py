"""Builds a backend on a `.nuc` file that fits this machine."""

import ctypes

import numpy as np
import structlog
from msgspec.structs import replace

from reame.config.settings import Config
from reame.errors import UserError
from reame.models.nuc.file import NucFile
from reame_workers.backends.llama.tokenizer import LlamaTokenizer, load_tokenizer
from reame_workers.backends.nucleo.backend import SPARE_PAGES_PER_SPAN, NucleoBackend
from reame_workers.backends.nucleo.binding import PAGE_TOKENS, kernel_families
from reame_workers.backends.nucleo.pages import token_bytes
from reame_workers.backends.protocol import Traits
from reame_workers.backends.reservations import unreserved_bytes
from reame_workers.backends.sizing import Footprint, plan_pool

log = structlog.get_logger()

# Increase this whenever a change to the core changes any bit of its logits. Stored KV blocks and
# answers then expire. tests/nucleo/golden.json has the expected hashes for each version.
DECODER_VERSION = 1
# Larger batches do not read prompts faster, and new requests and cancellations wait for a step.
_MAX_ROWS = 64
_EFFICIENT_ROWS = 32
# Extra slots for idle prefixes.
_IDLE_SLOTS = 56
# With more allowed tokens than this share of the vocabulary, most bands contain one anyway.
_SPARSE_LOGITS_SHARE = 1 / 32


def chosen_kernels(config: Config) -> str:
    families, asked = kernel_families(), config.model.kernels
    if asked != "auto" and asked not in families:
        raise UserError(f"model.kernels is {asked}, but this CPU runs only {', '.join(families)}")
    return families[0] if asked == "auto" else asked


def load_nucleo(
    file: NucFile, config: Config, threads: int
) -> tuple[NucleoBackend, LlamaTokenizer]:
    if config.memory.kv_cache_type not in ("auto", "f16"):
        raise UserError("nucleo keeps KV in f16: unset memory.kv_cache_type, or use --engine llama")
    shape, kernels = file.manifest.shape, chosen_kernels(config)
    tokenizer = load_tokenizer(file.body[: file.manifest.tokenizer_bytes])
    if tokenizer.size != shape.vocabulary:
        raise UserError("this model's tokenizer does not match its weights: convert it again")
    spare_bytes = SPARE_PAGES_PER_SPAN * config.server.parallel * PAGE_TOKENS * token_bytes(shape)
    footprint = Footprint(shape.context, len(file.body) + spare_bytes, token_bytes(shape))
    f16 = replace(config, memory=replace(config.memory, kv_cache_type="f16"))
    plan = plan_pool(footprint, unreserved_bytes(), f16)
    traits = Traits(
        # Families round differently, and so may answer differently.
        engine=f"nucleo/{DECODER_VERSION} {kernels}",
        parameters=file.manifest.parameters,
        kv_type=plan.kv_type,
        state_format=f"pages of {PAGE_TOKENS}",
        token_bytes=plan.token_bytes,
        context_tokens=plan.context_tokens,
        # A partly filled page counts as a whole one, and a full context must still fit.
        pool_cells=plan.cells + PAGE_TOKENS,
        slots=config.server.parallel + _IDLE_SLOTS,
        parallel=config.server.parallel,
        max_rows=_MAX_ROWS,
        efficient_rows=_EFFICIENT_ROWS,
        rewindable=True,
        max_sparse_logits=int(shape.vocabulary * _SPARSE_LOGITS_SHARE),
    )
    if config.memory.use_mlock:
        lock_in_memory(file.body)
    return NucleoBackend(file, traits, kernels, threads), tokenizer


def lock_in_memory(*buffers: memoryview) -> None:
    for buffer in buffers:
        address = ctypes.c_void_p(np.frombuffer(buffer, np.uint8).ctypes.data)
        if ctypes.CDLL(None).mlock(address, ctypes.c_size_t(len(buffer))) != 0:
            log.warning("cannot lock the model in memory: raise the memlock limit")
            return
