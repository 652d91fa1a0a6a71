"""SmolLM3, in which every fourth layer has no RoPE."""

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Attention, Layer


class SmolLm3(Llama):
    def layer(self, index: int) -> Layer:
        pattern = self.settings.per_layer("attention.rope_pattern")
        rotates = pattern[index] if pattern else (index + 1) % 4
        return Layer(Attention("global" if rotates else None))
