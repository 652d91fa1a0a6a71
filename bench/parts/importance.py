"""Measures a catalog model's importance matrix, and writes it into the package."""

import ctypes
import json
from collections import defaultdict
from pathlib import Path

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from bench.parts.setting import Setting
from reame.config.settings import MemoryConfig
from reame.models.importance import save_importance
from reame.models.library import obtain
from reame_workers.backends.llama.loading import load_weights
from reame_workers.backends.llama.tokenizer import LlamaTokenizer
from reame_workers.machine import usable_cores

# Short texts, so that first tokens are among the sample: they use columns that no other token does.
_TEXTS = Path(__file__).parent.with_name("calibration.json")
# The nodes of llama.cpp's graph for a layer, and the matrices that each is multiplied by.
_READERS = {
    "attn_norm": ("attn_q", "attn_k", "attn_v"),
    "kqv_out": ("attn_output",),
    "ffn_norm": ("ffn_gate", "ffn_up"),
    "ffn_swiglu": ("ffn_down",),
}

_ggml = llama_cpp.llama_cpp._lib  # The bindings leave tensors out.
_ggml.ggml_get_name.restype = ctypes.c_char_p
_ggml.ggml_get_data.restype = ctypes.POINTER(ctypes.c_float)


def measure(setting: Setting) -> str:
    if not setting.original:
        raise SystemExit("give --original: the same model, from `reame convert --quant F16`")
    model = load_weights(obtain(setting.original).path, MemoryConfig())
    squares: dict[str, NDArray[np.float32]] = defaultdict(lambda: np.zeros(1, np.float32))

    def observe(address: int, is_asking: bool, _: object) -> bool:
        """llama.cpp first asks whether a node is wanted, and calls again once it is computed."""
        node = ctypes.c_void_p(address)
        matrices = _matrices_reading(_ggml.ggml_get_name(node).decode())
        if is_asking:
            return bool(matrices)
        rows, values = _ggml.ggml_nrows(node), _ggml.ggml_nelements(node)
        activations = np.ctypeslib.as_array(_ggml.ggml_get_data(node), (rows, values // rows))
        for matrix in matrices:
            squares[matrix] = squares[matrix] + np.square(activations).sum(axis=0)
        return True

    params = llama_cpp.llama_context_default_params()
    params.n_threads_batch = usable_cores()
    params.embeddings = True  # Otherwise the last layer computes only the last token.
    params.cb_eval = llama_cpp.ggml_backend_sched_eval_callback(observe)
    context = llama_cpp.llama_init_from_model(model, params)
    assert context
    tokenizer = LlamaTokenizer(model)
    for text in json.loads(_TEXTS.read_text(encoding="utf-8")):
        _read(context, tokenizer.encode(text, parse_control=True))
    return f"Wrote {len(squares)} tensors to {save_importance(setting.model_name, squares)}"


def _matrices_reading(node: str) -> list[str]:
    if node == "result_embd_pooled":
        return ["output.weight", "token_embd.weight"]  # They are one matrix if they are tied.
    kind, _, layer = node.rpartition("-")
    readers = _READERS.get(kind, ()) if layer.isdigit() else ()
    return [f"blk.{layer}.{name}.weight" for name in readers]


def _read(context: llama_cpp.llama_context_p, tokens: list[int]) -> None:
    memory = llama_cpp.llama_get_memory(context)
    assert memory
    llama_cpp.llama_memory_clear(memory, False)
    ids = (llama_cpp.llama_token * len(tokens))(*tokens)
    if status := llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(ids))):
        raise RuntimeError(f"llama.cpp failed with status {status}")
