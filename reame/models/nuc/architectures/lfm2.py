"""LFM2, a hybrid: most of its layers have a gated short convolution in place of attention."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Convolution, Layer


class Lfm2(Llama):
    rotates_neighbours = False
    stacked: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **Llama.stacked,
        "shortconv.in_proj": ("conv_k", "conv_q", "conv_v"),
        "shortconv.out_proj": ("conv_output",),
        "shortconv.conv": ("conv_taps",),
        "token_embd_norm": ("output_norm",),
    }

    def layer(self, index: int) -> Layer:
        length = self.settings.count("shortconv.l_cache")
        return Layer() if self._kv_heads_by_layer()[index] else Layer(Convolution(length))

    def kv_heads(self) -> int:
        return int(max(self._kv_heads_by_layer()))

    def _kv_heads_by_layer(self) -> Sequence[float]:
        by_layer = self.settings.per_layer("attention.head_count_kv")
        return by_layer or [super().kv_heads()] * self.layers
