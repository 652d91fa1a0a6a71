"""Reads a BERT or XLM-RoBERTa GGUF for nucleo, or says why nucleo cannot run it.

An encoder has no `.nuc` file. Most of it is the vocabulary's table, which stays mapped, and its
layers are small enough to tile at each start.
"""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from reame.models.nuc.gguf_tensors import GgufTensors, UnsupportedModelError
from reame.models.nuc.manifest import Count, HeadSize, Width

Floats = NDArray[np.float32]
Pooling = Literal["mean", "cls", "rank"]

LAYER_NORMS = ("attn_output_norm", "layer_output_norm")
LAYER_MATRICES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down")

# By their numbers in a GGUF.
_POOLINGS: dict[float, Pooling] = {1: "mean", 2: "cls"}
_TOKENS = "token_embd.weight"
_POSITIONS = "position_embd.weight"
_TOKEN_TYPES = "token_types.weight"
_BERT_FIRST, _BERT_LAST = 101, 102
_HEAD_STEMS = ("cls", "cls.output")


class EncoderShape(Struct, frozen=True):
    vocabulary: Annotated[int, Meta(ge=1)]
    context: Annotated[int, Meta(ge=2, le=2**16)]
    width: Width
    hidden: Width
    layers: Count
    heads: Count
    head_size: HeadSize
    norm_epsilon: Annotated[float, Meta(gt=0, lt=1)]

    def __post_init__(self) -> None:
        if self.heads * self.head_size != self.width:
            raise ValueError("its width is not a multiple of its heads")


class Linear(NamedTuple):
    weights: Floats
    bias: Floats

    def __call__(self, vector: Floats) -> Floats:
        # Not a BLAS product, whose order of additions may depend on its threads.
        return np.asarray((self.weights * vector).sum(axis=1) + self.bias)


class EncoderSource(GgufTensors):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self.architecture != "bert":
            raise UnsupportedModelError(f"it is a {self.architecture[:40]} encoder, and not bert")
        if self._header.settings.get("bert.attention.causal"):
            raise UnsupportedModelError("its attention is causal")
        self.shape, self.pooling = self._read_shape(), self._read_pooling()
        self._check_tensors()
        self._token_rows = self.mapped_rows(_TOKENS)
        # Every token has type 0, as on llama.cpp.
        self._positions = self.matrix(_POSITIONS) + self.matrix(_TOKEN_TYPES)[0]
        self._head = [self._linear(stem) for stem in _HEAD_STEMS if self.pooling == "rank"]

    def embeddings(self, tokens: NDArray[np.intp], positions: NDArray[np.intp]) -> Floats:
        """The first layer's input, before its normalization."""
        rows = self._token_rows(tokens)
        rows += self._positions[positions]
        return rows

    def relevance(self, first_row: Floats) -> Floats:
        """Applies a reranker's head to the output for a text's first token."""
        dense, output = self._head
        return output(np.tanh(dense(first_row)))

    @property
    def end_tokens(self) -> tuple[int, int]:
        """The tokens that start and end every text, or BERT's own if the file does not say."""
        settings = self._header.settings
        first = settings.get("tokenizer.ggml.bos_token_id", _BERT_FIRST)
        last = settings.get("tokenizer.ggml.eos_token_id", _BERT_LAST)
        last = settings.get("tokenizer.ggml.seperator_token_id", last)
        if not (isinstance(first, int) and isinstance(last, int)):
            raise UnsupportedModelError("its special tokens are not numbers")
        return first % self.shape.vocabulary, last % self.shape.vocabulary

    def matrix(self, name: str) -> Floats:
        if self.is_float(name):
            return self.floats(name).reshape(-1, self._tensors[name].info.shape[-1])
        return self.mapped_rows(name)(np.arange(self._tensors[name].info.shape[0]))

    def _linear(self, stem: str) -> Linear:
        return Linear(self.matrix(f"{stem}.weight"), self.floats(f"{stem}.bias"))

    def _rows_of(self, name: str) -> int:
        shape = self._tensors[name].info.shape if name in self._tensors else ()
        return shape[0] if shape else 0

    def _read_shape(self) -> EncoderShape:
        width, heads = self._number("embedding_length", 0), self._number("attention.head_count", 1)
        fields = {
            "vocabulary": self._rows_of(_TOKENS),
            "context": self._number("context_length", 0),
            "width": width,
            "hidden": self._number("feed_forward_length", 0),
            "layers": self._number("block_count", 0),
            "heads": heads,
            "head_size": width // heads,
            "norm_epsilon": self._number("attention.layer_norm_epsilon", 0),
        }
        try:
            return msgspec.convert(fields, EncoderShape)
        except msgspec.ValidationError as error:
            raise UnsupportedModelError(f"of its shape ({error})") from None

    def _read_pooling(self) -> Pooling:
        pooling = "rank" if self._header.reranks else _POOLINGS.get(self._number("pooling_type", 0))
        if pooling is None:
            raise UnsupportedModelError("it pools neither the mean nor the first token")
        return pooling

    def _check_tensors(self) -> None:
        """The C core trusts these shapes."""
        expected = self._expected_shapes()
        if unknown := self._tensors.keys() - expected.keys():
            raise UnsupportedModelError(f"it has no use for the tensor {min(unknown)[:80]!r}")
        for name, shape in expected.items():
            self.require(name, shape)
            if len(shape) == 1 and not self.is_float(name):
                raise UnsupportedModelError(f"its tensor {name} is not of floats")

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        width, hidden = self.shape.width, self.shape.hidden
        layer: dict[str, tuple[int, ...]] = dict.fromkeys(LAYER_NORMS, (width,))
        layer |= dict.fromkeys(LAYER_MATRICES, (width, width))
        layer |= {"ffn_up": (hidden, width), "ffn_down": (width, hidden)}
        stems = {
            f"blk.{n}.{stem}": s for n in range(self.shape.layers) for stem, s in layer.items()
        }
        stems["token_embd_norm"] = (width,)
        if self.pooling == "rank":
            stems["cls"] = (width, width)
        shapes = {f"{stem}.weight": shape for stem, shape in stems.items()}
        shapes |= {f"{stem}.bias": shape[:1] for stem, shape in stems.items()}
        shapes |= {_TOKENS: (self.shape.vocabulary, width), _POSITIONS: (self.shape.context, width)}
        shapes[_TOKEN_TYPES] = self._with_rows(_TOKEN_TYPES, max(1, self._rows_of(_TOKEN_TYPES)))
        if self.pooling == "rank":
            shapes |= {"cls.output.weight": self._with_rows("cls.output.weight", 1)}
            shapes |= {"cls.output.bias": (1,)}
        return shapes

    def _with_rows(self, name: str, rows: int) -> tuple[int, ...]:
        """llama.cpp's tools store a matrix of one row as a vector."""
        vector = (self.shape.width,)
        is_vector = name in self._tensors and self._tensors[name].info.shape == vector
        return vector if is_vector else (rows, *vector)
