"""Prepares an encoder's layers for nucleo, by taking a few sample texts through them in NumPy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reame.models.nuc.encoder import EncoderSource, Floats
from reame.models.nuc.encoder_rounding import Doubles, TiledMatrix, rounded, smoothing

# The tokens between the ends of each sample. Short texts suffer the most from rounding.
_SAMPLE_TOKENS = (0, 1, 2, 5, 14)


class PreparedLayer(NamedTuple):
    """In the orders of `nucleo_encoder_layer` in the C core."""

    smoothings: list[Floats]
    # By their GGUF names, without `.weight`.
    matrices: dict[str, TiledMatrix]


def prepared_layers(source: EncoderSource) -> Iterator[PreparedLayer]:
    samples = _Samples(source)
    return (samples.through_layer(f"blk.{index}") for index in range(source.shape.layers))


class _Samples:
    def __init__(self, source: EncoderSource) -> None:
        self._source, shape = source, source.shape
        lengths = np.minimum(np.array(_SAMPLE_TOKENS) + 2, shape.context)
        ends = np.cumsum(lengths)
        texts = np.repeat(np.arange(len(lengths)), lengths)
        # Past any reserved tokens, and neighbours, so that little of the table is read.
        tokens = (shape.vocabulary // 8 + np.arange(len(texts))) % shape.vocabulary
        tokens[ends - lengths], tokens[ends - 1] = source.end_tokens
        positions = np.concatenate([np.arange(length) for length in lengths])
        self._is_same_text = texts[:, None] == texts
        embeddings = source.embeddings(tokens, positions).astype(np.float64)
        self._states = self._normalized(embeddings, "token_embd_norm")

    def through_layer(self, prefix: str) -> PreparedLayer:
        layer = PreparedLayer([], {})

        def multiply(inputs: Doubles, *names: str) -> list[Doubles]:
            stems = [f"{prefix}.{name}" for name in names]
            matrices = [self._source.matrix(f"{stem}.weight").astype(np.float64) for stem in stems]
            # Errors in the values, which come last, matter far more than those in queries and keys.
            factors = smoothing(inputs, matrices[-1])
            layer.smoothings.append(factors)
            outputs = []
            for stem, weights in zip(stems, matrices, strict=True):
                layer.matrices[stem] = rounded(weights, inputs, factors)
                outputs.append(inputs @ weights.T + self._source.floats(f"{stem}.bias"))
            return outputs

        attended = self._attended(*multiply(self._states, "attn_q", "attn_k", "attn_v"))
        (update,) = multiply(attended, "attn_output")
        states = self._normalized(self._states + update, f"{prefix}.attn_output_norm")
        (hidden,) = multiply(states, "ffn_up")
        (update,) = multiply(_gelu(hidden), "ffn_down")
        self._states = self._normalized(states + update, f"{prefix}.layer_output_norm")
        return layer

    def _attended(self, queries: Doubles, keys: Doubles, values: Doubles) -> Doubles:
        rows, size = len(queries), self._source.shape.head_size
        queries, keys, values = (
            each.reshape(rows, -1, size).swapaxes(0, 1) for each in (queries, keys, values)
        )
        scores = np.where(self._is_same_text, queries @ keys.swapaxes(1, 2) / size**0.5, -np.inf)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return np.asarray(shares @ values).swapaxes(0, 1).reshape(rows, -1)

    def _normalized(self, states: Doubles, stem: str) -> Doubles:
        centred = states - states.mean(axis=1, keepdims=True)
        variances = centred.var(axis=1, keepdims=True) + self._source.shape.norm_epsilon
        weights, bias = self._source.floats(f"{stem}.weight"), self._source.floats(f"{stem}.bias")
        return np.asarray(centred / np.sqrt(variances) * weights + bias)


def _gelu(x: Doubles) -> Doubles:
    return np.asarray(x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x))))
