"""Phi-3, Phi-3.5 and Phi-4. They stack their matrices, and may rotate only part of a head."""

from collections.abc import Mapping
from typing import ClassVar

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Layer


class Phi3(Llama):
    rotates_neighbours = False
    stacked: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **Llama.stacked,
        "ffn_up": ("ffn_gate", "ffn_up"),
    }

    def layer(self, index: int) -> Layer:
        # llama.cpp ignores the window that these files state. Both engines should run one model.
        self.settings.get("attention.sliding_window")
        return Layer()

    def rotated(self) -> int:
        return self.settings.count("rope.dimension_count", self.head_size)
