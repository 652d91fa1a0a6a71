"""Rounds an encoder's matrices to 8 bits, guided by a few sample texts.

BERT's activations have outliers, above all at its first and last tokens, and they would take the
precision of whole blocks. Three things keep the products accurate:

- Smoothing moves a part of each column's size from the activations to the weights.
- A Hadamard transform spreads what remains over its block of 32.
- Each block's rounding makes up for the error that the earlier ones left on the samples.

All is computed in doubles, so that a BLAS's order of additions is most unlikely to change a weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.gguf_blocks import Bytes
from reame.models.nuc.tiling import tile
from reame.models.nuc.weight_types import BLOCK_COLUMNS, BOUNDED_NORM

Doubles = NDArray[np.float64]

# Entry (i, j) is negative if i and j have an odd number of set bits in common.
_HADAMARD = np.array(
    [[(-1.0) ** (i & j).bit_count() for j in range(BLOCK_COLUMNS)] for i in range(BLOCK_COLUMNS)]
)
# How much other texts count against a sample, in making up for errors.
_DAMPING = 0.3
_TINY = 1e-20


class TiledMatrix(NamedTuple):
    tiles: bytes
    rows: int
    columns: int


def smoothing(samples: Doubles, weights: Doubles) -> NDArray[np.float32]:
    """What to multiply each column's activations by, to make them as large as its weights."""
    activations, columns = _peak_squares(samples), _peak_squares(weights)
    # A column that is quiet in the samples may not be so in other texts.
    activations += activations.mean()
    columns += columns.mean() / 100
    factors = (columns / columns.mean() / (activations / activations.mean())) ** 0.25
    return np.asarray(factors, np.float16).astype(np.float32)


def rounded(weights: Doubles, samples: Doubles, factors: NDArray[np.float32]) -> TiledMatrix:
    """Transforms a matrix as `nucleo_encoder_layer` in the C core requires, and tiles it."""
    # Both become block, column, row, so that a block is contiguous and reduces quickly.
    blocks = _transformed(weights / (factors * BLOCK_COLUMNS))
    inputs = samples * factors
    inputs = _transformed(inputs / (np.linalg.norm(inputs, axis=1, keepdims=True) + _TINY))
    remaining = np.einsum("bci,bcj->ij", inputs, inputs) + _DAMPING * np.eye(len(samples))
    errors, stored = np.zeros((len(samples), len(weights))), []
    for block, columns in zip(blocks, inputs, strict=True):
        # This block's share of the least change to the remaining weights that cancels the errors.
        scales, integers = _round_block(block - np.linalg.solve(remaining, columns.T).T @ errors)
        errors += columns.T @ (integers * scales - block)
        remaining -= columns.T @ columns
        stored.append(_as_q8_0(scales, integers))
    return TiledMatrix(tile("Q8_0", np.hstack(stored)), *weights.shape)


def _peak_squares(rows: Doubles) -> Doubles:
    """For each column, a mean square that leans towards its largest values."""
    return np.asarray(np.sqrt(np.square(np.square(rows)).mean(axis=0)) + _TINY)


def _transformed(rows: Doubles) -> Doubles:
    return np.asarray(_HADAMARD @ rows.T.reshape(-1, BLOCK_COLUMNS, len(rows)))


def _round_block(block: Doubles) -> tuple[Doubles, Doubles]:
    """A scale for each row, and integers within the bound on norms that tiles.h describes."""
    squares = np.square(block).reshape(-1, 2, 2, block.shape[1])
    norms = np.sqrt(squares.sum(axis=(0, 2)).max(axis=0))
    # Rounding 16 values can add 2 to their norm.
    least = np.maximum(np.abs(block).max(axis=0) / 127, norms / (BOUNDED_NORM - 2))
    halves = least.astype(np.float16)
    halves.view(np.uint16)[...] += halves < least
    scales = halves.astype(np.float64)
    return scales, np.rint(block / np.maximum(scales, _TINY))


def _as_q8_0(scales: Doubles, integers: Doubles) -> Bytes:
    fields = scales.astype("<f2")[:, None], integers.T.astype(np.int8)
    return np.hstack([field.view(np.uint8) for field in fields])
