"""What a `.nuc` file says about its model, and the tensors that such a model must have."""

import math
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from reame.models.nuc.layer_parts import Attention, Convolution, Dense, Experts, Layer, RopeName
from reame.models.nuc.weight_types import WeightType

# The bounds keep every index that the C core computes within 32 bits.
Width = Annotated[int, Meta(ge=32, le=2**17, multiple_of=32)]
Count = Annotated[int, Meta(ge=1, le=512)]
HeadSize = Annotated[int, Meta(ge=32, le=256, multiple_of=32)]
_Size = Annotated[int, Meta(ge=0, le=2**48)]

# The tensors that hold RoPE's frequencies. In a long context, `LONG_ROPE` replaces the global one.
ROPES: dict[RopeName, str] = {"global": "rope_frequencies", "local": "local_rope_frequencies"}
LONG_ROPE = "long_rope_frequencies"


class TensorSpec(NamedTuple):
    """A tensor that a model may have."""

    shape: tuple[int, ...]
    required: bool = True
    # Whether it stays in floats although it is a matrix.
    exact: bool = False

    @property
    def is_tiled(self) -> bool:
        return len(self.shape) > 1 and not self.exact

    @property
    def matrix(self) -> tuple[int, int]:
        """Its rows and columns. A layer's experts are stacked."""
        return math.prod(self.shape[:-1]), self.shape[-1]


TensorSpecs = dict[str, TensorSpec]


def mixer_stem(mixer: Attention | Convolution) -> str:
    """How the names of its tensors start."""
    return "attn" if isinstance(mixer, Attention) else "conv"


class Shape(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    vocabulary: Annotated[int, Meta(ge=1, le=2**21)]
    context: Annotated[int, Meta(ge=1, le=2**24)]
    width: Width
    # The units of a feed-forward network, or of one expert.
    hidden: Width
    layers: Count
    heads: Count
    kv_heads: Count
    head_size: HeadSize
    norm_epsilon: Annotated[float, Meta(gt=0, lt=1)]
    rope_magnitude: Annotated[float, Meta(gt=0, lt=100)]
    # Version 1 of the format has none of the rest. Without parts, every layer is Llama's.
    layer_parts: tuple[Layer, ...] = ()
    embedding_scale: Annotated[float, Meta(gt=0, lt=1e6)] = 1
    # How many of a head's last values RoPE leaves alone.
    unrotated: Annotated[int, Meta(ge=0, multiple_of=2)] = 0
    # With LongRoPE, the longest context that uses the short frequencies.
    short_context: int | None = None

    def __post_init__(self) -> None:
        if not self.kv_heads or self.heads % self.kv_heads:
            raise ValueError("its heads do not divide among its KV heads")
        if len(self.each_layer) != self.layers or self.rotated <= 0:
            raise ValueError("its parts do not fit its sizes")

    @property
    def each_layer(self) -> tuple[Layer, ...]:
        return self.layer_parts or (Layer(),) * self.layers

    @property
    def rotated(self) -> int:
        return self.head_size - self.unrotated

    @property
    def rope_names(self) -> list[RopeName]:
        mixers = [layer.mixer for layer in self.each_layer]
        return sorted({m.rope for m in mixers if isinstance(m, Attention) and m.rope} | {"global"})

    def uses_long_rope(self, context_tokens: int) -> bool:
        return self.short_context is not None and context_tokens > self.short_context

    def tensor_specs(self) -> TensorSpecs:
        return self.rope_specs() | self.weight_specs()

    def rope_specs(self) -> TensorSpecs:
        names = [ROPES[name] for name in self.rope_names]
        if self.short_context is not None:
            names.append(LONG_ROPE)
        return dict.fromkeys(names, TensorSpec((self.rotated // 2,)))

    def weight_specs(self) -> TensorSpecs:
        """The weights, mostly by their GGUF names, in the order in which a step reads them."""
        return {
            **{
                f"blk.{index}.{name}": spec
                for index, layer in enumerate(self.each_layer)
                for name, spec in self._layer_specs(layer).items()
            },
            "output_norm.weight": TensorSpec((self.width,)),
            # Without it, the embeddings are tied.
            "output.weight": TensorSpec((self.vocabulary, self.width), False),
            "token_embd.weight": TensorSpec((self.vocabulary, self.width)),
        }

    def _layer_specs(self, layer: Layer) -> TensorSpecs:
        norms = ["attn", "ffn", *(("post_attention", "post_ffw") if layer.output_norms else ())]
        specs = {f"{name}_norm": TensorSpec((self.width,)) for name in norms}
        specs |= self._mixer_specs(layer.mixer) | self._feed_forward_specs(layer.feed_forward)
        floats = {f"{name}.weight": spec for name, spec in specs.items() if not spec.is_tiled}
        tiled = {f"{name}.weight": spec for name, spec in specs.items() if spec.is_tiled}
        biases = {
            f"{name}.bias": TensorSpec(spec.shape[:1], False)
            for name, spec in specs.items()
            if spec.is_tiled and len(spec.shape) == 2
        }
        return floats | biases | tiled

    def _mixer_specs(self, mixer: Attention | Convolution) -> TensorSpecs:
        if isinstance(mixer, Convolution):
            queries = keys = self.width
            specs = {"taps": TensorSpec((self.width, mixer.length), exact=True)}
        else:
            queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
            specs = dict.fromkeys(("q_norm", "k_norm"), TensorSpec((self.head_size,), False))
            if mixer.norms_span_heads:
                specs = {"q_norm": TensorSpec((queries,)), "k_norm": TensorSpec((keys,))}
        specs |= {
            "q": TensorSpec((queries, self.width)),
            "k": TensorSpec((keys, self.width)),
            "v": TensorSpec((keys, self.width)),
            "output": TensorSpec((self.width, queries)),
        }
        return {f"{mixer_stem(mixer)}_{name}": spec for name, spec in specs.items()}

    def _feed_forward_specs(self, part: Dense | Experts) -> TensorSpecs:
        up, down = (self.hidden, self.width), (self.width, self.hidden)
        shapes = {"ffn_gate": up, "ffn_up": up, "ffn_down": down}
        if isinstance(part, Dense):
            return {name: TensorSpec(shape) for name, shape in shapes.items()}
        return {
            "ffn_gate_inp": TensorSpec((part.count, self.width), exact=True),
            **{f"{name}_exps": TensorSpec((part.count, *shape)) for name, shape in shapes.items()},
        }


class Tensor(Struct, frozen=True, array_like=True):
    type: WeightType
    offset: _Size


class Manifest(Struct, frozen=True):
    """Offsets count from the start of the body."""

    architecture: str
    shape: Shape
    tensors: dict[str, Tensor]
    # A GGUF without tensors, at the start of the body: the tokenizer and the chat template.
    tokenizer_bytes: _Size
    body_bytes: _Size
    # XXH3 is quick to verify. SHA-256 identifies the model.
    body_xxh3: str
    body_sha256: str

    @property
    def parameters(self) -> int:
        tensor_specs = self.shape.tensor_specs().items()
        return sum(math.prod(spec.shape) for name, spec in tensor_specs if name in self.tensors)
