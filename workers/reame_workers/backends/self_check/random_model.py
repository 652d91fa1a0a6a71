"""Writes a GGUF with random weights, for timing the engines without a download."""

from pathlib import Path

import gguf
import numpy as np

# Two layers of a typical 1B model. Their 68 MB do not fit in a small CPU's caches.
_LAYERS, _WIDTH, _HIDDEN, _HEADS, _KV_HEADS, _CONTEXT = 2, 2048, 8192, 32, 8, 256
_KV_WIDTH = _WIDTH // _HEADS * _KV_HEADS
_MATRICES = {
    "attn_q": (_WIDTH, _WIDTH),
    "attn_k": (_KV_WIDTH, _WIDTH),
    "attn_v": (_KV_WIDTH, _WIDTH),
    "attn_output": (_WIDTH, _WIDTH),
    "ffn_gate": (_HIDDEN, _WIDTH),
    "ffn_up": (_HIDDEN, _WIDTH),
    "ffn_down": (_WIDTH, _HIDDEN),
}
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
_Q4_0_BLOCK = np.dtype([("scale", "<f2"), ("nibbles", "u1", 16)])


def write_random_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(_LAYERS)
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_HIDDEN)
    writer.add_head_count(_HEADS)
    writer.add_head_count_kv(_KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_TOKENS)

    random = np.random.default_rng(0)
    _add_matrix(writer, "token_embd", len(_TOKENS), _WIDTH, random)
    writer.add_tensor("output_norm.weight", np.ones(_WIDTH, np.float32))
    for layer in range(_LAYERS):
        for norm in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{norm}.weight", np.ones(_WIDTH, np.float32))
        for name, (rows, columns) in _MATRICES.items():
            _add_matrix(writer, f"blk.{layer}.{name}", rows, columns, random)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_matrix(
    writer: gguf.GGUFWriter, name: str, rows: int, columns: int, random: np.random.Generator
) -> None:
    blocks = np.empty((rows, columns // 32), _Q4_0_BLOCK)
    blocks["nibbles"] = random.integers(0, 256, (*blocks.shape, 16), np.uint8)
    # Scales of both signs keep the mean at zero, and this size keeps activations near 1.
    blocks["scale"] = random.normal(0, 0.2 / columns**0.5, blocks.shape)
    kind = gguf.GGMLQuantizationType.Q4_0
    writer.add_tensor(f"{name}.weight", blocks.view(np.uint8), raw_dtype=kind)
