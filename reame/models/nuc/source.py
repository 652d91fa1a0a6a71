"""Reads a GGUF's shape and tensors for conversion, or says why nucleo cannot run it."""

import math
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.gguf_tensors import GgufTensors, UnsupportedModelError
from reame.models.nuc.manifest import Shape, TensorSpec
from reame.models.nuc.weight_types import LAYOUTS

# For each architecture, which two values of a head its GGUFs rotate together in RoPE: neighbours,
# or those that are half a head apart.
ARCHITECTURES = {"llama": "neighbours", "qwen2": "halves", "qwen3": "halves"}
_ROPE_DIVISORS = "rope_freqs.weight"
# YaRN keeps the frequencies that complete at least 32 turns in the original context, and fully
# scales those that complete at most one.
_YARN_FAST_TURNS, _YARN_SLOW_TURNS = 32, 1


class GgufSource(GgufTensors):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self.architecture not in ARCHITECTURES or self._header.embeds:
            known = ", ".join(ARCHITECTURES)
            raise UnsupportedModelError(f"it is a {self.architecture[:40]} model, and not {known}")
        self.shape = self._read_shape()
        tensor_specs = self.shape.tensor_specs()
        if unknown := self._tensors.keys() - tensor_specs.keys() - {_ROPE_DIVISORS}:
            raise UnsupportedModelError(f"it has no use for the tensor {min(unknown)[:80]!r}")
        del tensor_specs["rope_frequencies"]
        self.tensor_specs = {
            n: s for n, s in tensor_specs.items() if s.required or n in self._tensors
        }
        for name, spec in self.tensor_specs.items():
            self._check(name, spec)

    def rope_frequencies(self) -> NDArray[np.float32]:
        size, base = self.shape.head_size, self._number("rope.freq_base", 10000)
        pairs = np.arange(size // 2)
        frequencies = base ** (-2 * pairs / size)
        if _ROPE_DIVISORS in self._tensors:
            self._check(_ROPE_DIVISORS, TensorSpec((size // 2,)))
            frequencies /= self.floats(_ROPE_DIVISORS)
        slowed = frequencies / self._rope_factor
        if self._rope_scaling != "yarn":
            return slowed.astype("<f4")
        original = self._number("rope.scaling.original_context_length", self.shape.context)

        def pair_with(turns: int) -> float:
            return size * math.log(original / (turns * 2 * math.pi)) / (2 * math.log(base))

        first = max(0, math.floor(pair_with(_YARN_FAST_TURNS)))
        last = min(size - 1, math.ceil(pair_with(_YARN_SLOW_TURNS)))
        share = np.clip((pairs - first) / max(0.001, last - first), 0, 1)
        return np.asarray(share * slowed + (1 - share) * frequencies, "<f4")

    @property
    def _rope_scaling(self) -> object:
        return self._header.settings.get(f"{self.architecture}.rope.scaling.type", "linear")

    @property
    def _rope_factor(self) -> float:
        factor = self._number("rope.scaling.factor", self._number("rope.scale_linear", 1))
        return 1 if self._rope_scaling == "none" else factor

    def _read_shape(self) -> Shape:
        number, embeddings = self._number, self._tensors.get("token_embd.weight")
        width, heads = number("embedding_length", 0), number("attention.head_count", 1)
        head_size = number("attention.key_length", width // heads)
        yarn = self._rope_scaling == "yarn"
        for unsupported, feature in [
            (number("expert_count", 0), "it is a mixture of experts"),
            (self._rope_scaling not in ("none", "linear", "yarn"), "of its kind of RoPE scaling"),
            (any(".rope.scaling.yarn_" in key for key in self._header.settings), "it tunes YaRN"),
            (number("rope.dimension_count", head_size) != head_size, "it rotates part of a head"),
            (number("attention.scale", 0), "it scales attention in its own way"),
        ]:
            if unsupported:
                raise UnsupportedModelError(feature)
        magnitude = 1 + 0.1 * math.log(max(1, self._rope_factor)) if yarn else 1.0
        fields = {
            "vocabulary": embeddings.info.shape[0] if embeddings and embeddings.info.shape else 0,
            "context": number("context_length", 0),
            "width": width,
            "hidden": number("feed_forward_length", 0),
            "layers": number("block_count", 0),
            "heads": heads,
            "kv_heads": number("attention.head_count_kv", heads),
            "head_size": head_size,
            "norm_epsilon": number("attention.layer_norm_rms_epsilon", 0),
            "rope_magnitude": magnitude * number("rope.scaling.attn_factor", 1),
        }
        try:
            return msgspec.convert(fields, Shape)
        except msgspec.ValidationError as error:
            raise UnsupportedModelError(f"of its shape ({error})") from None

    def _check(self, name: str, spec: TensorSpec) -> None:
        self.require(name, spec.shape)
        if not (self.is_float(name) if len(spec.shape) == 1 else self.can_tile(name)):
            raise UnsupportedModelError(
                f"its weights are not all {', '.join(LAYOUTS)} "
                "(`reame convert --quant Q8_0` makes them so)"
            )
