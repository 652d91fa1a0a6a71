"""Reads a GGUF's shape and tensors for conversion, or says why nucleo cannot run it."""

import math
import struct
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from reame.errors import UserError
from reame.models.gguf_file import check_gguf
from reame.models.gguf_header import TensorInfo, read_header
from reame.models.nuc.manifest import LAYOUTS, Shape, TensorSpec, WeightType
from reame.models.nuc.tiling import Bytes, row_bytes

# For each architecture, which two values of a head its GGUFs rotate together in RoPE: neighbours,
# or those that are half a head apart.
ARCHITECTURES = {"llama": "neighbours", "qwen2": "halves", "qwen3": "halves"}
# By their numbers in a GGUF.
_WEIGHT_TYPES: dict[int, WeightType] = {
    2: "Q4_0",
    6: "Q5_0",
    8: "Q8_0",
    12: "Q4_K",
    13: "Q5_K",
    14: "Q6_K",
}
_FLOAT_TYPES = {0: "<f4", 1: "<f2"}
_ROPE_DIVISORS = "rope_freqs.weight"
# YaRN keeps the frequencies that complete at least 32 turns in the original context, and fully
# scales those that complete at most one.
_YARN_FAST_TURNS, _YARN_SLOW_TURNS = 32, 1


class UnsupportedModelError(UserError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"nucleo cannot run this model, since {reason}: use --engine llama")
        self.reason = reason


class _Stored(NamedTuple):
    path: Path
    info: TensorInfo

    def read(self, start: int, size: int) -> Bytes:
        with self.path.open("rb") as file:
            file.seek(min(self.info.offset + start, self.path.stat().st_size))
            data = file.read(size)
        if len(data) < size:
            raise UserError(f"{self.path} is truncated: delete it and get it again")
        return np.frombuffer(data, np.uint8)


class GgufSource:
    def __init__(self, path: Path) -> None:
        files = check_gguf(path)
        headers = [read_header(file) for file in files]
        self._first, self._header = files[0], headers[0]
        self._tensors = {
            name: _Stored(file, info)
            for file, header in zip(files, headers, strict=True)
            for name, info in header.tensors.items()
        }
        self.architecture = self._header.architecture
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

    def tokenizer(self) -> bytes:
        """A GGUF with the model's settings, its vocabulary among them, and no tensors."""
        entries = [at for key, at in self._header.entries.items() if not key.startswith("split.")]
        with self._first.open("rb") as file:
            start = file.read(max(entry.stop for entry in entries))
        header = b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries))
        return header + b"".join(start[entry] for entry in entries)

    def weight_type(self, name: str) -> WeightType:
        return _WEIGHT_TYPES[self._tensors[name].info.ggml_type]

    def rows(self, name: str, first: int, count: int) -> Bytes:
        stored = self._tensors[name]
        rows, columns = stored.info.shape
        size = row_bytes(self.weight_type(name), columns)
        return stored.read(first * size, min(count, rows - first) * size).reshape(-1, size)

    def floats(self, name: str) -> NDArray[np.float32]:
        stored = self._tensors[name]
        kind = np.dtype(_FLOAT_TYPES[stored.info.ggml_type])
        return stored.read(0, stored.info.values * kind.itemsize).view(kind).astype("<f4")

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

    def _number(self, key: str, default: float) -> float:
        value = self._header.settings.get(f"{self.architecture}.{key}")
        return value if isinstance(value, int | float) and value > 0 else default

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
        stored = self._tensors.get(name)
        if stored is None or stored.info.shape != spec.shape:
            raise UnsupportedModelError(f"its tensor {name} is missing or has another shape")
        kind = stored.info.ggml_type
        if len(spec.shape) == 1:
            usable = kind in _FLOAT_TYPES
        else:
            layout = LAYOUTS[_WEIGHT_TYPES[kind]] if kind in _WEIGHT_TYPES else None
            usable = layout is not None and spec.shape[1] % layout.column_multiple == 0
        if not usable:
            raise UnsupportedModelError(
                f"its weights are not all {', '.join(LAYOUTS)} "
                "(`reame convert --quant Q8_0` makes them so)"
            )
