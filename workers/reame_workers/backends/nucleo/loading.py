"""Builds a backend on a `.nuc` file that fits this machine."""

import ctypes

import numpy as np
import structlog

from reame.config.settings import Config
from reame.errors import UserError
from reame.models.nuc.file import NucFile
from reame.models.nuc.layer_parts import Experts
from reame.models.nuc.manifest import Manifest
from reame_workers.backends.llama.tokenizer import LlamaTokenizer, load_tokenizer
from reame_workers.backends.nucleo.backend import SPARE_PAGES_PER_SPAN, NucleoBackend
from reame_workers.backends.nucleo.binding import KV_TYPES, PAGE_TOKENS, kernel_families
from reame_workers.backends.nucleo.page_layout import PageLayout
from reame_workers.backends.protocol import ExpertUse, Traits
from reame_workers.backends.reservations import unreserved_bytes
from reame_workers.backends.sizing import Footprint, plan_pool

log = structlog.get_logger()

# Increase this whenever a change to the core changes any bit of its logits. Stored KV blocks and
# answers then expire. tests/nucleo/golden.json has the expected hashes for each version.
DECODER_VERSION = 2
# Larger batches do not read prompts faster, and new requests and cancellations wait for a step.
_MAX_ROWS = 64
_EFFICIENT_ROWS = 32
# Each expert gets only a share of the rows, so a mixture needs a batch this many times larger.
_EXPERT_BATCH_FACTOR = 2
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
    if config.memory.kv_cache_type not in ("auto", *KV_TYPES):
        raise UserError(
            "nucleo keeps KV in f16 or q8_0: change memory.kv_cache_type, or use --engine llama"
        )
    shape, kernels = file.manifest.shape, chosen_kernels(config)
    tokenizer = load_tokenizer(file.body[: file.manifest.tokenizer_bytes])
    if tokenizer.size != shape.vocabulary:
        raise UserError("this model's tokenizer does not match its weights: convert it again")
    plan = plan_pool(_footprint(file, config), unreserved_bytes(), config, q8_0_is_fast=True)
    rope = " LongRoPE" if shape.uses_long_rope(plan.context_tokens) else ""
    experts = _expert_use(file.manifest)
    batch_factor = _EXPERT_BATCH_FACTOR if experts else 1
    traits = Traits(
        # Families round differently, and so may answer differently.
        engine=f"nucleo/{DECODER_VERSION} {kernels}{rope}",
        parameters=file.manifest.parameters,
        kv_type=plan.kv_type,
        state_format=f"tiles of {PAGE_TOKENS}",
        token_bytes=plan.token_bytes,
        context_tokens=plan.context_tokens,
        # A partly filled page counts as a whole one, and a full context must still fit.
        pool_cells=plan.cells + PAGE_TOKENS,
        slots=config.server.parallel + _IDLE_SLOTS,
        parallel=config.server.parallel,
        max_rows=_MAX_ROWS * batch_factor,
        efficient_rows=_EFFICIENT_ROWS * batch_factor,
        rewindable=True,
        max_sparse_logits=int(shape.vocabulary * _SPARSE_LOGITS_SHARE),
        experts=experts,
    )
    if config.memory.use_mlock:
        lock_in_memory(file.body)
    return NucleoBackend(file, traits, kernels, threads), tokenizer


def _footprint(file: NucFile, config: Config) -> Footprint:
    layout = PageLayout(file.manifest.shape, "f16")
    spare_bytes = SPARE_PAGES_PER_SPAN * config.server.parallel * PAGE_TOKENS * layout.token_bytes
    return Footprint(
        trained_context=file.manifest.shape.context,
        fixed_bytes=len(file.body) + spare_bytes,
        f16_token_bytes=layout.token_bytes,
        unquantized_token_bytes=layout.convolution_token_bytes,
    )


def _expert_use(manifest: Manifest) -> ExpertUse | None:
    shape = manifest.shape
    parts = [layer.feed_forward for layer in shape.each_layer]
    if not (mixtures := [part for part in parts if isinstance(part, Experts)]):
        return None
    used, count = sum(part.used for part in mixtures), sum(part.count for part in mixtures)
    expert_weights = 3 * shape.hidden * shape.width
    # Of embeddings that are not tied, a step reads almost nothing.
    unread = shape.vocabulary * shape.width if "output.weight" in manifest.tensors else 0
    read = manifest.parameters - unread - (count - used) * expert_weights
    return ExpertUse(chosen_share=used / count, weight_share=used * expert_weights / read)


def lock_in_memory(*buffers: memoryview) -> None:
    for buffer in buffers:
        address = ctypes.c_void_p(np.frombuffer(buffer, np.uint8).ctypes.data)
        if ctypes.CDLL(None).mlock(address, ctypes.c_size_t(len(buffer))) != 0:
            log.warning("cannot lock the model in memory: raise the memlock limit")
            return
