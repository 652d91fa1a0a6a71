"""GGUFs with random weights in the shapes of published models, for timing without a download."""

import contextlib
import math
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from reame.models.gguf_header import read_header
from reame.models.nuc.architectures import ARCHITECTURES
from reame.models.nuc.manifest import TensorSpec, TensorSpecs
from reame.models.nuc.settings import Settings

# For each type: where a block's scale lies, and the typical size of the integers that it scales.
_BLOCKS = {Type.Q4_0: (0, 4.6), Type.Q8_0: (0, 74), Type.Q6_K: (208, 74 * 18)}
# A matrix repeats this many random blocks. It is a prime, so that no two experts are alike.
_RANDOM_BLOCKS = 100_003
# Large embeddings keep the rows apart, so that they choose different experts, as real text does.
_EMBEDDING_SIZE = 4


class RealShape(NamedTuple):
    name: str
    vocabulary: int
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int | list[int]
    # The optional tensors that it has.
    tensors: tuple[str, ...] = ()
    settings: dict[str, int] | None = None


def _experts(count: int) -> dict[str, int]:
    return {"expert_count": count, "expert_used_count": 8}


def _head(size: int) -> dict[str, int]:
    return {"attention.key_length": size, "attention.value_length": size}


_UNTIED, _HEAD_NORMS = ("output",), ("attn_q_norm", "attn_k_norm")
_LFM2_KV_HEADS = [8 if layer in (2, 5, 8, 10, 12, 14) else 0 for layer in range(16)]
_QWEN = _experts(128) | _head(128) | {"expert_feed_forward_length": 768}
_GEMMA = _head(256) | {"attention.sliding_window": 512}
_LFM2 = {"shortconv.l_cache": 3}
_PHI = {"rope.dimension_count": 96}
SHAPES = {
    "olmoe": RealShape("OLMoE-1B-7B", 50304, 16, 2048, 1024, 16, 16, _UNTIED, _experts(64)),
    "qwen3moe": RealShape(
        "Qwen3-30B-A3B, 8 of 48 layers", 151936, 8, 2048, 6144, 32, 4, _UNTIED + _HEAD_NORMS, _QWEN
    ),
    "granitemoe": RealShape("Granite 3.1 1B-A400M", 49155, 24, 1024, 512, 16, 8, (), _experts(32)),
    "gemma3": RealShape("Gemma 3 1B", 262144, 26, 1152, 6912, 4, 1, _HEAD_NORMS, _GEMMA),
    "lfm2": RealShape("LFM2-1.2B", 65536, 16, 2048, 8192, 32, _LFM2_KV_HEADS, _HEAD_NORMS, _LFM2),
    "granite": RealShape("Granite 3.3 2B", 49159, 40, 2048, 8192, 32, 8),
    "smollm3": RealShape("SmolLM3-3B", 128256, 36, 2048, 11008, 16, 4),
    "phi3": RealShape("Phi-4-mini", 200064, 32, 3072, 8192, 24, 8, (), _PHI),
}


def write_random_gguf(path: Path, architecture: str) -> None:
    """In Q4_0, with more bits for the output matrix, as llama.cpp quantizes it."""
    model = SHAPES[architecture]
    _write(path, architecture, {})  # Its settings alone, from which its tensors follow.
    family = ARCHITECTURES[architecture](Settings(read_header(path)))
    specs = {
        name: spec
        for name, spec in family.shape(model.vocabulary, long_rope=False).weight_specs().items()
        if spec.required or (name.endswith(".weight") and name.split(".")[-2] in model.tensors)
    }
    for name, parts in family.stacks(specs).items():
        if architecture == "phi3" or "attn_qkv" not in name:
            stacked = [specs.pop(part) for part in parts]
            rows = sum(spec.shape[0] for spec in stacked)
            specs[name] = stacked[0]._replace(shape=(rows, *stacked[0].shape[1:]))
    _write(path, architecture, specs)


def _write(path: Path, architecture: str, specs: TensorSpecs) -> None:
    head = "output.weight" if "output.weight" in specs else "token_embd.weight"
    types = {name: _type_of(spec, is_head=name == head) for name, spec in specs.items()}
    with contextlib.closing(gguf.GGUFWriter(path, architecture)) as writer:
        _describe(writer, architecture)
        for name, spec in specs.items():
            size_bytes = math.prod(gguf.quant_shape_to_byte_shape(spec.shape, types[name]))
            writer.add_tensor_info(name, spec.shape, np.dtype(np.float32), size_bytes, types[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        random = np.random.default_rng(0)
        for name, spec in specs.items():
            size = _EMBEDDING_SIZE if name == "token_embd.weight" else spec.shape[-1] ** -0.5
            writer.write_tensor_data(_random_tensor(spec.shape, types[name], size, random))


def _describe(writer: gguf.GGUFWriter, architecture: str) -> None:
    model = SHAPES[architecture]
    writer.add_context_length(4096)
    writer.add_block_count(model.layers)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.hidden)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    if architecture.startswith("granite"):
        writer.add_logit_scale(6)
    for key, value in (model.settings or {}).items():
        writer.add_uint32(f"{architecture}.{key}", value)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"t{n}" for n in range(len(tokens), model.vocabulary)])


def _type_of(spec: TensorSpec, *, is_head: bool) -> Type:
    if not spec.is_tiled:
        return Type.F32
    if not is_head:
        return Type.Q4_0
    return Type.Q8_0 if spec.shape[-1] % gguf.QK_K else Type.Q6_K


def _random_tensor(
    shape: tuple[int, ...], kind: Type, size: float, random: np.random.Generator
) -> NDArray[Any]:
    if len(shape) == 1:
        return np.ones(shape, np.float32)
    if kind == Type.F32:
        return random.normal(0, size, shape).astype(np.float32)
    (block_values, block_bytes), (scale_at, integer) = gguf.GGML_QUANT_SIZES[kind], _BLOCKS[kind]
    blocks = random.integers(0, 256, (_RANDOM_BLOCKS, block_bytes), np.uint8)
    scales = random.normal(0, size / integer, (_RANDOM_BLOCKS, 1)).astype("<f2")
    blocks[:, scale_at : scale_at + 2] = scales.view(np.uint8)
    return np.resize(blocks, math.prod(shape) // block_values * block_bytes)
