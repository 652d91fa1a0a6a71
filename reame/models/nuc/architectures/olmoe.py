"""OLMoE, a mixture of experts."""

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Attention, Layer


class Olmoe(Llama):
    rotates_neighbours = False

    def layer(self, index: int) -> Layer:
        return Layer(Attention(norms_span_heads=True), self.experts(normalizes=False))
