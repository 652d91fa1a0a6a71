"""Loads a GGUF into llama.cpp, and builds a backend that fits this machine."""

import ctypes
import dataclasses
import os
import platform
from pathlib import Path

import llama_cpp

from reame.config.settings import Config, MemoryConfig
from reame.errors import UserError
from reame.models.damage import how_to_replace
from reame.models.gguf_file import shards
from reame.models.llama_log import first_error, start_llama
from reame_workers.backends.llama.backend import LlamaBackend, has_recurrent_state
from reame_workers.backends.llama.tokenizer import LlamaTokenizer
from reame_workers.backends.protocol import Span, Traits
from reame_workers.backends.reservations import unreserved_bytes
from reame_workers.backends.sizing import Footprint, plan_pool

ENGINE = f"llama.cpp/{llama_cpp.__version__}"

# Larger batches do not read prompts faster, and new requests and cancellations wait for a step.
_MAX_ROWS = 128
# Flash attention switches to a faster kernel at 64 rows. Deep in a prompt, 64 rows then take as
# long as 40.
_EFFICIENT_ROWS = 64
# Extra slots for idle prefixes. Each costs a row of logits, or on a recurrent model a whole state
# of tens of megabytes.
_IDLE_SLOTS = 55
_RECURRENT_IDLE_SLOTS = 6
_RECURRENT_PARALLEL = 2


def load_llama(path: Path, config: Config, threads: int) -> tuple[LlamaBackend, LlamaTokenizer]:
    free_bytes = unreserved_bytes()
    model = load_weights(path, config.memory)
    recurrent = has_recurrent_state(model)
    parallel = min(config.server.parallel, _RECURRENT_PARALLEL if recurrent else _MAX_ROWS)
    traits = Traits(
        engine=ENGINE,
        parameters=llama_cpp.llama_model_n_params(model),
        kv_type="f16",
        state_format=(
            f"{llama_cpp.LLAMA_STATE_SEQ_VERSION} flash-attention {platform.machine()} "
            + llama_cpp.llama_print_system_info().decode()
        ),
        token_bytes=0,
        context_tokens=_MAX_ROWS,
        pool_cells=_MAX_ROWS,
        slots=parallel + (_RECURRENT_IDLE_SLOTS if recurrent else _IDLE_SLOTS),
        parallel=parallel,
        max_rows=_MAX_ROWS,
        efficient_rows=_EFFICIENT_ROWS,
        rewindable=not recurrent and llama_cpp.llama_model_n_swa(model) == 0,
    )
    plan = plan_pool(_measure(model, traits, threads), free_bytes, config)
    traits = dataclasses.replace(
        traits,
        kv_type=plan.kv_type,
        token_bytes=plan.token_bytes,
        context_tokens=plan.context_tokens,
        pool_cells=plan.cells,
    )
    context = _new_context(model, traits, threads)
    keep_threads(context, threads)
    return LlamaBackend(context, traits), LlamaTokenizer(model)


def load_weights(path: Path, memory: MemoryConfig) -> llama_cpp.llama_model_p:
    start_llama()
    params = llama_cpp.llama_model_default_params()
    params.n_gpu_layers = 0
    params.load_mode = {
        (False, False): llama_cpp.LLAMA_LOAD_MODE_NONE,
        (True, False): llama_cpp.LLAMA_LOAD_MODE_MMAP,
        (False, True): llama_cpp.LLAMA_LOAD_MODE_MLOCK,
        (True, True): llama_cpp.LLAMA_LOAD_MODE_MMAP_MLOCK,
    }[memory.use_mmap, memory.use_mlock]
    model = llama_cpp.llama_model_load_from_file(os.fsencode(shards(path)[0]), params)
    if not model:
        raise UserError(
            f"cannot load {path} ({first_error()}): if it is truncated or damaged, "
            f"{how_to_replace(path)}"
        )
    return model


def _measure(model: llama_cpp.llama_model_p, traits: Traits, threads: int) -> Footprint:
    """Finds the KV size per token by exporting the state after one token and after two.

    That works for any architecture, and it also loads the weights before the first request.
    """
    probe = LlamaBackend(_new_context(model, traits, threads), traits)
    sizes = []
    for length in (1, 2):
        probe.run([Span(0, [0], [0])])
        sizes.append(len(probe.export(0, 0, length)))
    probe.close()
    token_bytes = sizes[1] - sizes[0]
    state_bytes = (sizes[0] - token_bytes) * (traits.slots + 1)
    return Footprint(
        trained_context=llama_cpp.llama_model_n_ctx_train(model),
        fixed_bytes=llama_cpp.llama_model_size(model) + state_bytes,
        f16_token_bytes=token_bytes,
    )


def _new_context(
    model: llama_cpp.llama_model_p, traits: Traits, threads: int
) -> llama_cpp.llama_context_p:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = traits.pool_cells
    params.n_batch = params.n_ubatch = traits.max_rows
    params.n_outputs_max_per_seq = traits.max_rows
    params.n_seq_max = traits.slots + 1
    params.n_threads = params.n_threads_batch = threads
    params.kv_unified = True
    # A window-sized cache could fill up while the ledger still counts free cells.
    params.swa_full = True
    # Without it every row attends over the whole pool, other sequences' idle cells included.
    params.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
    params.type_k = params.type_v = getattr(llama_cpp, f"GGML_TYPE_{traits.kv_type.upper()}")
    params.offload_kqv = params.op_offload = False
    context = llama_cpp.llama_init_from_model(model, params)
    if not context:
        raise UserError(
            f"llama.cpp cannot run this model with {traits.pool_cells} tokens of "
            f"{traits.kv_type} KV ({first_error()}): check the [memory] settings"
        )
    if not llama_cpp.llama_get_memory(context) or llama_cpp.llama_model_has_encoder(model):
        raise UserError("this model does not generate text from a prompt: choose another")
    return context


def keep_threads(context: llama_cpp.llama_context_p, threads: int) -> None:
    """Attaches a lasting thread pool. Without one, builds that lack OpenMP (as on macOS) start new
    threads for every step."""
    library = llama_cpp.llama_cpp._lib  # The bindings leave the thread pool out.
    params = ctypes.create_string_buffer(4096)  # Larger than the struct, which only C reads.
    library.ggml_threadpool_params_init(params, threads)
    library.ggml_threadpool_new.restype = ctypes.c_void_p
    pool = ctypes.c_void_p(library.ggml_threadpool_new(params))
    library.llama_attach_threadpool(ctypes.c_void_p(context), pool, pool)
