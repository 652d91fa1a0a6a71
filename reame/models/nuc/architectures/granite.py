"""Granite, dense or with experts. It scales its embeddings, its parts' outputs and its logits."""

from reame.models.nuc.architectures.llama import Llama
from reame.models.nuc.layer_parts import Attention, Layer


class Granite(Llama):
    def layer(self, index: int) -> Layer:
        # Granite's files use this setting to turn RoPE off.
        rotates = self.settings.get("rope.scaling.finetuned", True)
        return Layer(Attention("global" if rotates else None, scale=self._attention_scale()))

    # The residual is read only through RMS norms, which ignore its size. So in place of scaling
    # each part's output, the embeddings are divided by that scale, and epsilon by its square.
    def embedding_scale(self) -> float:
        return self.settings.number("embedding_scale", 1) / self._residual_scale()

    def norm_epsilon(self) -> float:
        return super().norm_epsilon() / self._residual_scale() ** 2

    def logit_scale(self) -> float:
        return 1 / self.settings.number("logit_scale", 1)

    def _attention_scale(self) -> float | None:
        return self.settings.number("attention.scale") or None

    def _residual_scale(self) -> float:
        return self.settings.number("residual_scale", 1)


class GraniteMoe(Granite):
    def layer(self, index: int) -> Layer:
        return Layer(Attention(scale=self._attention_scale()), self.experts(normalizes=True))
