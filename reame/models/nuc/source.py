"""Reads a GGUF's shape and tensors for conversion, or says why nucleo cannot run it."""

import math
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.architectures import ARCHITECTURES
from reame.models.nuc.gguf_tensors import GgufTensors, UnsupportedModelError
from reame.models.nuc.manifest import LONG_ROPE, ROPES, TensorSpec, TensorSpecs
from reame.models.nuc.rope import plain_frequencies
from reame.models.nuc.settings import Settings
from reame.models.nuc.weight_types import LAYOUTS

# What RoPE's frequencies are divided by: in Llama 3, and in LongRoPE for short and long contexts.
_DIVISORS = "rope_freqs.weight"
_SHORT_DIVISORS, _LONG_DIVISORS = "rope_factors_short.weight", "rope_factors_long.weight"
_MAX_LOGIT_SCALE = 1e6


class GgufSource(GgufTensors):
    """Shows the GGUF's tensors as nucleo has them: with its names, and unstacked."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self.architecture not in ARCHITECTURES or self._header.embeds:
            known = ", ".join(ARCHITECTURES)
            raise UnsupportedModelError(f"it is a {self.architecture[:40]} model, and not {known}")
        settings = Settings(self._header)
        if not settings.get("attention.causal", True):
            raise UnsupportedModelError("its attention is not causal")
        self.family = ARCHITECTURES[self.architecture](settings)
        embeddings = self._tensors.get("token_embd.weight")
        vocabulary = embeddings.info.shape[0] if embeddings and embeddings.info.shape else 0
        self.shape = self.family.shape(vocabulary, long_rope=_LONG_DIVISORS in self._tensors)
        with np.errstate(all="ignore"):
            self.ropes = self._read_ropes()
        if not all(np.isfinite(each).all() for each in self.ropes.values()):
            raise UnsupportedModelError("its RoPE has frequencies that are not finite")
        self.logit_scale = self.family.logit_scale()
        if self.logit_scale > _MAX_LOGIT_SCALE:
            raise UnsupportedModelError("of the scale of its logits")
        settings.refuse_unread()
        self.tensor_specs = self._find_tensors()

    def _read_ropes(self) -> dict[str, NDArray[np.float32]]:
        rope, rotated = self.family.rope, self.shape.rotated
        has_long_rope = self.shape.short_context is not None
        short = _SHORT_DIVISORS if has_long_rope else _DIVISORS
        divisors = self._take(short) if has_long_rope or short in self._tensors else 1
        ropes = {
            ROPES["global"]: rope.frequencies(rotated, divisors),
            ROPES["local"]: plain_frequencies(self.family.local_rope_base(), rotated),
        }
        if has_long_rope:
            ropes[LONG_ROPE] = rope.frequencies(rotated, self._take(_LONG_DIVISORS))
        return {name: ropes[name].astype("<f4") for name in self.shape.rope_specs()}

    def _take(self, name: str) -> NDArray[np.float32]:
        """Reads RoPE's divisors, which are not a tensor of the `.nuc` file."""
        self._check(name, TensorSpec((self.shape.rotated // 2,)))
        divisors = self.floats(name)
        del self._tensors[name]
        return divisors

    def _find_tensors(self) -> TensorSpecs:
        specs = self.shape.weight_specs()
        for stack, parts in self.family.stacks(specs).items():
            if stack in self._tensors:
                self._unstack(stack, {name: specs[name] for name in parts})
        if unknown := self._tensors.keys() - specs.keys():
            raise UnsupportedModelError(f"it has no use for the tensor {min(unknown)[:80]!r}")
        found = {name: s for name, s in specs.items() if s.required or name in self._tensors}
        for name, spec in found.items():
            self._check(name, spec)
        return found

    def _unstack(self, name: str, parts: TensorSpecs) -> None:
        shapes = [spec.shape for spec in parts.values()]
        self.require(name, (sum(shape[0] for shape in shapes), *shapes[0][1:]))
        whole = self._tensors.pop(name)
        if twice := self._tensors.keys() & parts.keys():
            raise UnsupportedModelError(f"it has both {name} and {min(twice)}")
        if (kind := whole.info.ggml_type) not in gguf.GGML_QUANT_SIZES:
            raise UnsupportedModelError(f"its tensor {name} has the unknown type {kind}")
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(kind)]
        offset = whole.info.offset
        for part, shape in zip(parts, shapes, strict=True):
            info = whole.info._replace(shape=shape, offset=offset)
            self._tensors[part] = whole._replace(info=info)
            offset += math.prod(shape) // block_values * block_bytes

    def _check(self, name: str, spec: TensorSpec) -> None:
        self.require(name, spec.shape)
        if spec.is_tiled:
            stored = self._tensors[name]  # A layer's experts are read as one tall matrix.
            self._tensors[name] = stored._replace(info=stored.info._replace(shape=spec.matrix))
        if not (self.can_tile(name) if spec.is_tiled else self.is_float(name)):
            raise UnsupportedModelError(
                f"its weights are not all {', '.join(LAYOUTS)} "
                "(`reame convert --quant Q8_0` makes them so)"
            )
        if spec.is_tiled:  # A truncated file then fails now, and not minutes into its conversion.
            self.rows(name, spec.matrix[0] - 1, 1)
