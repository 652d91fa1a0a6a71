"""A Hugging Face model's shape, from its config.json, and how a GGUF states it."""

import math
from pathlib import Path
from typing import TypeVar

import gguf
import msgspec
import numpy as np
from numpy.typing import NDArray

from reame.errors import UserError
from reame.models.damage import how_to_replace
from reame.text.decoding import read_text

T = TypeVar("T")

ENCODER_FAMILIES = ("bert", "xlm-roberta")
_FAMILIES = ("llama", "qwen2", "qwen3", "smollm3", "granite", "granitemoe", *ENCODER_FAMILIES)
# llama.cpp leaves RoPE out of every fourth layer of SmolLM3, whatever its file says.
_SMOLLM3_INTERVAL = 4
USE_A_GGUF = "use a repo that publishes it as a GGUF"


def read_json(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(read_text(path, "model file"), type=shape)
    except msgspec.ValidationError as error:
        raise UserError(f"cannot use {path} ({error}): {USE_A_GGUF}") from None
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}): {how_to_replace(path)}") from None


class _Rope(msgspec.Struct):
    rope_type: str | None = None
    type: str = "default"
    rope_theta: float | None = None
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_max_position_embeddings: int = 8192

    @property
    def kind(self) -> str:
        return self.rope_type or self.type


class _Family(msgspec.Struct):
    model_type: str


class Architecture(msgspec.Struct):
    model_type: str
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    max_position_embeddings: int
    rms_norm_eps: float
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    hidden_act: str = "silu"
    use_sliding_window: bool = False
    tie_word_embeddings: bool = False
    rope_theta: float = 10000.0
    rope_scaling: _Rope | None = None
    # Where transformers 5 puts the two fields above.
    rope_parameters: _Rope | None = None
    # SmolLM3's: despite the name, 1 for each layer that has RoPE.
    no_rope_layers: list[int] | None = None
    no_rope_layer_interval: int = _SMOLLM3_INTERVAL
    # Granite's.
    attention_multiplier: float = 1.0
    embedding_multiplier: float = 1.0
    residual_multiplier: float = 1.0
    logits_scaling: float = 1.0
    num_local_experts: int = 0
    num_experts_per_tok: int = 0

    @property
    def gguf_architecture(self) -> gguf.MODEL_ARCH:
        return next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == self.model_type)

    @property
    def rotates_neighbours(self) -> bool:
        """Whether llama.cpp's RoPE pairs the values of a head otherwise than Hugging Face's."""
        return not self.model_type.startswith("qwen")

    @property
    def skips_rope_unusually(self) -> bool:
        layers = range(1, self.num_hidden_layers + 1)
        usual = [int(number % _SMOLLM3_INTERVAL != 0) for number in layers]
        stated = self.no_rope_layers or usual
        return stated != usual or self.no_rope_layer_interval != _SMOLLM3_INTERVAL

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def rope(self) -> _Rope:
        return self.rope_parameters or self.rope_scaling or _Rope()

    @property
    def rope_base(self) -> float:
        return self.rope.rope_theta or self.rope_theta

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_vocab_size(self.vocab_size)
        writer.add_context_length(self.max_position_embeddings)
        writer.add_embedding_length(self.hidden_size)
        writer.add_feed_forward_length(self.intermediate_size)
        writer.add_block_count(self.num_hidden_layers)
        writer.add_head_count(self.num_attention_heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(self.rms_norm_eps)
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self.rope_base)
        if self.rope.kind == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(self.rope.factor)
        if self.model_type.startswith("granite"):
            writer.add_attention_scale(self.attention_multiplier)
            writer.add_embedding_scale(self.embedding_multiplier)
            writer.add_residual_scale(self.residual_multiplier)
            writer.add_logit_scale(self.logits_scaling)
        if self.num_local_experts:
            writer.add_expert_count(self.num_local_experts)
            writer.add_expert_used_count(self.num_experts_per_tok)

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """Llama 3's RoPE scaling: it divides low frequencies by `factor`, keeps high ones, and
        interpolates between them."""
        rope = self.rope
        if rope.kind != "llama3":
            return None
        frequencies = self.rope_base ** -(np.arange(0, self.head_size, 2) / self.head_size)
        turns = rope.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = np.interp(turns, [rope.low_freq_factor, rope.high_freq_factor], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope.factor), np.float32)


def read_family(folder: Path) -> str:
    family = read_json(folder / "config.json", _Family).model_type
    if family not in _FAMILIES:
        raise UserError(f"Reame converts {', '.join(_FAMILIES)} models, not {family}: {USE_A_GGUF}")
    return family


def read_architecture(folder: Path) -> Architecture:
    """Reads config.json, and refuses features that the conversion would get wrong."""
    family, model = read_family(folder), read_json(folder / "config.json", Architecture)
    ropes = ("default", "linear", "llama3") if family == "llama" else ("default", "linear")
    for unsupported, feature in [
        (model.rope.kind not in ropes, f"{model.rope.kind} RoPE scaling"),
        (model.hidden_act != "silu", f"the {model.hidden_act} activation"),
        (model.skips_rope_unusually, "its pattern of layers without RoPE"),
        (model.use_sliding_window, "a sliding window"),
    ]:
        if unsupported:
            raise UserError(f"Reame cannot convert a model with {feature}: {USE_A_GGUF}")
    return model
