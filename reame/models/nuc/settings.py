"""Reads a GGUF's settings for its architecture, and refuses a model with any that went unread.

A setting that nucleo does not know may change the forward pass, and ignoring it would give wrong
answers without any error.
"""

import math
from collections.abc import Sequence

from reame.models.gguf_header import GgufHeader
from reame.models.nuc.gguf_tensors import UnsupportedModelError

# These give the sizes of tensors, which are checked themselves, or llama.cpp ignores them too.
_HARMLESS = (
    "attention.layer_norm_epsilon",
    "attention.value_length",
    "expert_shared_feed_forward_length",
    "rope.scaling.finetuned",
    "ssm.",
    "tensor_data_layout",
    "use_parallel_residual",
    "vocab_size",
)
# The weights of such a file are stored in another basis.
_TRANSFORMED_WEIGHTS = "prism.hadamard.version"


class Settings:
    def __init__(self, header: GgufHeader) -> None:
        prefix, everything = f"{header.architecture}.", header.settings | header.arrays
        self._values = {
            key.removeprefix(prefix): everything.get(key, "a long array")
            for key in header.entries
            if key.startswith(prefix) or key == _TRANSFORMED_WEIGHTS
        }
        self._read: set[str] = set()

    def get(self, key: str, default: object = None) -> object:
        self._read.add(key)
        return self._values.get(key, default)

    def number(self, key: str, default: float = 0) -> float:
        """Zero stands for the default, as it does in llama.cpp. An array must have one value."""
        value = self.get(key, 0)
        if isinstance(value, tuple) and len(set(value)) == 1:
            value = value[0]
        if not isinstance(value, int | float) or not 0 <= value < math.inf:
            raise UnsupportedModelError(f"its setting {key} is not one positive number")
        return value or default

    def count(self, key: str, default: int = 0) -> int:
        if not isinstance(value := self.number(key, default), int):
            raise UnsupportedModelError(f"its setting {key} is not a whole number")
        return value

    def per_layer(self, key: str) -> Sequence[float] | None:
        """None unless the setting is an array."""
        values = self.get(key)
        if not isinstance(values, tuple):
            return None
        if len(values) != self.count("block_count"):
            raise UnsupportedModelError(f"its setting {key} lacks a value for each layer")
        return values

    def refuse_unread(self) -> None:
        for key, value in self._values.items():
            if value and key not in self._read and not key.startswith(_HARMLESS):
                raise UnsupportedModelError(f"it does not implement the setting {key[:80]!r}")
