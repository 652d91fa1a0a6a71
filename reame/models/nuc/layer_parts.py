"""The parts of a layer: a mixer, which reads earlier positions, and a feed-forward network.

The C core has code for each part, and knows no architecture. The defaults are Llama's.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

RopeName = Literal["global", "local"]


class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag=str.lower):
    pass


class Attention(_Part, frozen=True):
    rope: RopeName | None = "global"
    # How many positions a token sees, its own among them. None is all.
    window: Annotated[int, Meta(ge=1, le=2**24)] | None = None
    # What the scores are multiplied by. None is 1 / sqrt(head size).
    scale: Annotated[float, Meta(gt=0, lt=100)] | None = None
    # Whether queries and keys are normalized over all heads at once. Otherwise each head is
    # normalized alone, if the model has weights for that.
    norms_span_heads: bool = False


class Convolution(_Part, frozen=True):
    """query * convolve(key * value), over this many positions."""

    length: Annotated[int, Meta(ge=1, le=32)]


class Dense(_Part, frozen=True):
    activation: Literal["silu", "gelu"] = "silu"


class Experts(_Part, frozen=True):
    count: Annotated[int, Meta(ge=1, le=512)]
    used: Annotated[int, Meta(ge=1, le=32)]
    # Whether the weights of the experts in use are scaled to sum to 1.
    normalizes: bool

    def __post_init__(self) -> None:
        if self.used > self.count:
            raise ValueError("it uses more experts than it has")


class Layer(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    mixer: Attention | Convolution = Attention()
    feed_forward: Dense | Experts = Dense()
    # Whether each part's output is normalized before it is added to the residual.
    output_norms: bool = False

    def __post_init__(self) -> None:
        if self.output_norms and isinstance(self.feed_forward, Experts):
            raise ValueError("it normalizes the output of its experts")
