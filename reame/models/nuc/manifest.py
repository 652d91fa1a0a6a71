"""What a `.nuc` file says about its model, and the tensors that such a model must have."""

import math
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from reame.models.nuc.weight_types import WeightType

# The bounds keep every index that the C core computes within 32 bits.
Width = Annotated[int, Meta(ge=32, le=2**17, multiple_of=32)]
Count = Annotated[int, Meta(ge=1, le=512)]
HeadSize = Annotated[int, Meta(ge=32, le=256, multiple_of=32)]
_Size = Annotated[int, Meta(ge=0, le=2**48)]


class TensorSpec(NamedTuple):
    """A tensor that a model may have: a tiled matrix if it has two dimensions, or else floats."""

    shape: tuple[int, ...]
    required: bool = True


class Shape(Struct, frozen=True):
    vocabulary: Annotated[int, Meta(ge=1, le=2**21)]
    context: Annotated[int, Meta(ge=1, le=2**24)]
    width: Width
    hidden: Width
    layers: Count
    heads: Count
    kv_heads: Count
    head_size: HeadSize
    norm_epsilon: Annotated[float, Meta(gt=0, lt=1)]
    rope_magnitude: Annotated[float, Meta(gt=0, lt=100)]

    def __post_init__(self) -> None:
        if self.heads % self.kv_heads:
            raise ValueError("its heads do not divide among its KV heads")

    def tensor_specs(self) -> dict[str, TensorSpec]:
        """The model's tensors by their GGUF names, in the order in which a step reads them."""
        width, queries, keys = (
            self.width,
            self.heads * self.head_size,
            self.kv_heads * self.head_size,
        )
        matrices = {
            "attn_q": (queries, width),
            "attn_k": (keys, width),
            "attn_v": (keys, width),
            "attn_output": (width, queries),
            "ffn_gate": (self.hidden, width),
            "ffn_up": (self.hidden, width),
            "ffn_down": (width, self.hidden),
        }
        layer = {f"{name}_norm.weight": TensorSpec((width,)) for name in ("attn", "ffn")}
        layer |= {f"attn_{name}_norm.weight": TensorSpec((self.head_size,), False) for name in "qk"}
        layer |= {f"{name}.bias": TensorSpec(shape[:1], False) for name, shape in matrices.items()}
        layer |= {f"{name}.weight": TensorSpec(shape) for name, shape in matrices.items()}
        return {
            "rope_frequencies": TensorSpec((self.head_size // 2,)),
            **{f"blk.{n}.{name}": spec for n in range(self.layers) for name, spec in layer.items()},
            "output_norm.weight": TensorSpec((width,)),
            # Without it, the embeddings are tied.
            "output.weight": TensorSpec((self.vocabulary, width), False),
            "token_embd.weight": TensorSpec((self.vocabulary, width)),
        }


class Tensor(Struct, frozen=True, array_like=True):
    type: WeightType | Literal["F32"]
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
