"""Two models with random weights, so small that a soak's time goes to the code around them."""

import contextlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase

import gguf
import numpy as np
from numpy.typing import NDArray

_WIDTH, _HIDDEN, _HEADS, _LAYERS, _CONTEXT = 64, 128, 2, 2, 1024
# With sharp attention, one wrong token anywhere in a prompt or its KV changes the answer.
_QUERY_SCALE = 4
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SQUARE = (_WIDTH, _WIDTH)
_LAYER = {
    **{f"attn_{part}": _SQUARE for part in ("q", "k", "v", "output")},
    "ffn_up": (_HIDDEN, _WIDTH),
    "ffn_down": (_WIDTH, _HIDDEN),
}

_Shapes = Mapping[str, tuple[int, ...]]
_Tensors = dict[str, NDArray[np.float32]]


def write_language_model(path: Path) -> Path:
    """It answers in letters, unless a schema makes it spell other bytes."""
    controls = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    single_bytes = [f"<0x{byte:02X}>" for byte in range(256)]
    pairs = map("".join, itertools.product(ascii_lowercase, repeat=2))
    letters = ["▁", *ascii_lowercase, *pairs]
    tokens, kinds = controls + single_bytes + letters, gguf.TokenType
    writer = _writer(path, "llama", tokens)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_chat_template(_TEMPLATE)
    writer.add_token_types(
        [kinds.CONTROL] * len(controls)
        + [kinds.BYTE] * len(single_bytes)
        + [kinds.NORMAL] * len(letters)
    )
    table, vector = (len(tokens), _WIDTH), (_WIDTH,)
    layer = {**_LAYER, "ffn_gate": (_HIDDEN, _WIDTH), "attn_norm": vector, "ffn_norm": vector}
    tensors = _weights(layer, {"token_embd": table, "output": table, "output_norm": vector})
    tensors["output.weight"][: -len(letters)] /= 10
    for number in range(_LAYERS):
        tensors[f"blk.{number}.attn_q.weight"] *= _QUERY_SCALE
    return _finish(writer, tensors, path)


def write_embedder(path: Path) -> Path:
    tokens = ["[UNK]", "[CLS]", "[SEP]", *ascii_lowercase, *(f"▁{x}" for x in ascii_lowercase)]
    writer = _writer(path, "bert", tokens)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(2)
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_sep_token_id(2)
    layer = {**_LAYER, "attn_output_norm": (_WIDTH,), "layer_output_norm": (_WIDTH,)}
    rows = {"token_embd": len(tokens), "position_embd": _CONTEXT, "token_types": 2}
    tables = {name: (count, _WIDTH) for name, count in rows.items()}
    tensors = _weights(layer, {**tables, "token_embd_norm": (_WIDTH,)})
    for name, values in list(tensors.items()):
        if (stem := name.removesuffix(".weight")) not in tables:
            tensors[f"{stem}.bias"] = np.zeros(len(values), np.float32)
    return _finish(writer, tensors, path)


def _writer(path: Path, architecture: str, tokens: list[str]) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_HIDDEN)
    writer.add_block_count(_LAYERS)
    writer.add_head_count(_HEADS)
    writer.add_tokenizer_model(architecture)
    writer.add_token_list(tokens)
    return writer


def _weights(layer: _Shapes, others: _Shapes) -> _Tensors:
    random = np.random.default_rng(0)
    shapes = {f"blk.{n}.{name}": shape for n in range(_LAYERS) for name, shape in layer.items()}
    return {
        f"{name}.weight": np.ones(shape, np.float32)
        if len(shape) == 1
        else random.normal(0, shape[1] ** -0.5, shape).astype(np.float32)
        for name, shape in {**shapes, **others}.items()
    }


def _finish(writer: gguf.GGUFWriter, tensors: _Tensors, path: Path) -> Path:
    with contextlib.closing(writer):
        for name, values in tensors.items():
            writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    return path
