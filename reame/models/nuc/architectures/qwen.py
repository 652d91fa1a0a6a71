"""Qwen2, Qwen3 and Qwen3's mixtures of experts. Their biases and head norms are plain tensors."""

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Layer


class Qwen(Llama):
    rotates_neighbours = False


class QwenMoe(Qwen):
    def layer(self, index: int) -> Layer:
        return Layer(feed_forward=self.experts(normalizes=True))

    def hidden(self) -> int:
        shared_out = super().hidden() // self.settings.count("expert_used_count", 1)
        return self.settings.count("expert_feed_forward_length", shared_out)
