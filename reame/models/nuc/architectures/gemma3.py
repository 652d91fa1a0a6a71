"""Gemma 3. Five layers in six see only a window of recent positions, with a RoPE of their own."""

import math

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame.models.nuc.layer_parts import Attention, Dense, Layer

_PATTERN = "attention.sliding_window_pattern"
_LAYERS_OF_27B = 62


class Gemma3(Llama):
    rotates_neighbours = False

    def layer(self, index: int) -> Layer:
        window, scale = self.settings.count("attention.sliding_window"), self._attention_scale()
        if window and self.rope.scaling == "yarn":
            raise UnsupportedModelError("it has both YaRN and a sliding window")
        local = self._is_local(index) and window
        mixer = Attention("local", window, scale) if local else Attention(scale=scale)
        return Layer(mixer, Dense("gelu"), output_norms=True)

    def embedding_scale(self) -> float:
        return math.sqrt(self.width)

    def _attention_scale(self) -> float | None:
        # The largest model has a scale of its own, which its files do not state.
        return (self.heads / self.width) ** 0.5 if self.layers == _LAYERS_OF_27B else None

    def _is_local(self, index: int) -> bool:
        if pattern := self.settings.per_layer(_PATTERN):
            return bool(pattern[index])
        period = self.settings.count(_PATTERN) if self.settings.get(_PATTERN) is not None else 6
        return period == 0 or (index + 1) % period != 0
