"""Llama. Every other architecture is a subclass that overrides where it differs."""

from collections.abc import Mapping
from typing import ClassVar

import msgspec

from reame.models.nuc.gguf_tensors import UnsupportedModelError
from reame.models.nuc.layer_parts import Experts, Layer
from reame.models.nuc.manifest import Count, Shape, TensorSpecs
from reame.models.nuc.rope import DEFAULT_BASE, Rope
from reame.models.nuc.settings import Settings


class Llama:
    # Whether RoPE rotates neighbouring values together, as llama.cpp's normal type does. Its NeoX
    # type takes those that are half a head apart.
    rotates_neighbours = True
    # Tensors of the GGUF that hold one or more of nucleo's, stacked by rows. A layer's tensor is
    # named without its `blk.N.`.
    stacked: ClassVar[Mapping[str, tuple[str, ...]]] = {"attn_qkv": ("attn_q", "attn_k", "attn_v")}

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rope = Rope(settings)
        self.layers = settings.count("block_count")
        self.width = settings.count("embedding_length")
        self.heads = settings.count("attention.head_count", 1)
        self.head_size = settings.count("attention.key_length", self.width // self.heads)

    def shape(self, vocabulary: int, *, long_rope: bool) -> Shape:
        try:
            layers = [self.layer(index) for index in range(msgspec.convert(self.layers, Count))]
            shape = Shape(
                vocabulary=vocabulary,
                context=self.settings.count("context_length"),
                width=self.width,
                hidden=self.hidden(),
                layers=self.layers,
                heads=self.heads,
                kv_heads=self.kv_heads(),
                head_size=self.head_size,
                norm_epsilon=self.norm_epsilon(),
                rope_magnitude=float(self.rope.magnitude),
                layer_parts=() if set(layers) == {Layer()} else tuple(layers),
                embedding_scale=self.embedding_scale(),
                unrotated=self.head_size - self.rotated(),
                short_context=self.rope.original_context if long_rope else None,
            )
            # Only decoding checks the bounds.
            return msgspec.json.decode(msgspec.json.encode(shape), type=Shape)
        except (ValueError, ArithmeticError) as error:
            raise UnsupportedModelError(f"of its shape ({error})") from None

    def stacks(self, specs: TensorSpecs) -> dict[str, list[str]]:
        """`stacked` with whole names, wherever the model has those tensors."""
        prefixes = ["", *(f"blk.{index}." for index in range(self.layers))]
        stacks = {
            f"{prefix}{stack}.weight": [f"{prefix}{part}.weight" for part in parts]
            for prefix in prefixes
            for stack, parts in self.stacked.items()
        }
        return {name: parts for name, parts in stacks.items() if specs.keys() >= set(parts)}

    def layer(self, index: int) -> Layer:
        return Layer()

    def experts(self, *, normalizes: bool) -> Experts:
        count = self.settings.count
        return Experts(count("expert_count"), count("expert_used_count"), normalizes)

    def kv_heads(self) -> int:
        return self.settings.count("attention.head_count_kv", self.heads)

    def hidden(self) -> int:
        """The units of a feed-forward network, or of one expert."""
        return self.settings.count("feed_forward_length")

    def rotated(self) -> int:
        """How many of a head's values RoPE rotates."""
        if self.settings.count("rope.dimension_count", self.head_size) != self.head_size:
            raise UnsupportedModelError("it rotates part of a head")
        return self.head_size

    def local_rope_base(self) -> float:
        return self.settings.number("rope.freq_base_swa", DEFAULT_BASE)

    def norm_epsilon(self) -> float:
        return self.settings.number("attention.layer_norm_rms_epsilon")

    def embedding_scale(self) -> float:
        return 1

    def logit_scale(self) -> float:
        return 1
