"""Moves a GGUF's quantized weights into nucleo's tiles. Every integer and scale is carried over."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.weight_types import (
    BLOCK_COLUMNS,
    BLOCKS_PER_HEADER,
    LAYOUTS,
    TILE_ROWS,
    WeightType,
    padded_rows,
)

Bytes = NDArray[np.uint8]


class _Parts(NamedTuple):
    """The fields of GGUF blocks. The first axis of each array is the block."""

    # One to a byte, in the order of their columns.
    integers: Bytes
    # For each 32 columns: the two bytes of an f16, or two small integers.
    scales: Bytes
    # A K format's f16 factors for those integers.
    factors: Bytes | None = None


def _fields(packed: Bytes, bits: int, run: int) -> Bytes:
    """Unpacks fields of `bits` bits. Each `run` bytes hold `run` consecutive fields in their lowest
    bits, the next `run` fields in the bits above those, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(len(packed), -1, 1, run) >> shifts) & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _joined(low: Bytes, high: Bytes) -> Bytes:
    return low | high << np.uint8(4)


def _six_bit_pairs(packed: Bytes) -> Bytes:
    """Unpacks eight 6-bit scales and eight minimums from 12 bytes. The top bits of the last four
    are stored in the bytes of the first four."""
    scales, minimums, rest = packed[:, :4], packed[:, 4:8], packed[:, 8:]
    both = [
        np.hstack([first & 63, low | first >> 6 << 4])
        for first, low in ((scales, rest & 15), (minimums, rest >> 4))
    ]
    return np.stack(both, -1).astype(np.uint8)


_READERS: dict[WeightType, tuple[int, Callable[[Bytes], _Parts]]] = {
    "Q4_0": (18, lambda b: _Parts(_fields(b[:, 2:], 4, 16), b[:, :2])),
    "Q5_0": (
        22,
        lambda b: _Parts(_joined(_fields(b[:, 6:], 4, 16), _fields(b[:, 2:6], 1, 1)), b[:, :2]),
    ),
    "Q8_0": (34, lambda b: _Parts(b[:, 2:], b[:, :2])),
    "Q4_K": (
        144,
        lambda b: _Parts(_fields(b[:, 16:], 4, 32), _six_bit_pairs(b[:, 4:16]), b[:, :4]),
    ),
    "Q5_K": (
        176,
        lambda b: _Parts(
            _joined(_fields(b[:, 48:], 4, 32), _fields(b[:, 16:48], 1, 32)),
            _six_bit_pairs(b[:, 4:16]),
            b[:, :4],
        ),
    ),
    "Q6_K": (
        210,
        lambda b: _Parts(
            _joined(_fields(b[:, :128], 4, 64), _fields(b[:, 128:192], 2, 32)),
            b[:, 192:208],
            b[:, 208:],
        ),
    ),
}


def row_bytes(weight_type: WeightType, columns: int) -> int:
    """The size of one row in a GGUF."""
    return columns // LAYOUTS[weight_type].column_multiple * _READERS[weight_type][0]


def quantize_q8_0(weights: NDArray[np.float32]) -> Bytes:
    """Rounds rows of floats to GGUF's Q8_0, in a third of the time that the gguf package takes."""
    blocks = weights.reshape(-1, BLOCK_COLUMNS)
    scales = (np.abs(blocks).max(axis=1, keepdims=True) / 127).astype("<f2")
    # Dividing by the rounded scale keeps its rounding error out of the weights.
    divisors = np.where(scales > 0, scales, 1).astype(np.float32)
    integers = np.rint(blocks / divisors).clip(-127, 127).astype(np.int8)
    return np.hstack([scales.view(np.uint8), integers.view(np.uint8)]).reshape(len(weights), -1)


def tile(weight_type: WeightType, rows: Bytes) -> bytes:
    """Tiles rows that are in GGUF's layout. The last band is padded with rows of zeros."""
    (block_bytes, read), bits = _READERS[weight_type], LAYOUTS[weight_type].bits
    rows = np.pad(rows, ((0, padded_rows(len(rows)) - len(rows)), (0, 0)))
    tiles, parts = len(rows) // TILE_ROWS, read(rows.reshape(-1, block_bytes))
    # Four columns move as one word. The axes become tile, block, step, row.
    words = np.ascontiguousarray(parts.integers).view(np.uint32)
    steps = words.reshape(tiles, TILE_ROWS, -1, BLOCK_COLUMNS // 4).transpose(0, 2, 3, 1)
    vectors = np.ascontiguousarray(_pack(steps, bits)).view(np.uint8).reshape(*steps.shape[:2], -1)
    scales = _by_lane(parts.scales, tiles, 2, 2 if parts.factors is None else 1)
    blocks = np.concatenate([scales, vectors], -1)
    if parts.factors is None:
        return blocks.tobytes()
    headers = _by_lane(parts.factors, tiles, parts.factors.shape[1], 2)
    runs = blocks.reshape(tiles, -1, BLOCKS_PER_HEADER * blocks.shape[-1])
    return np.concatenate([headers, runs], -1).tobytes()


def _by_lane(values: Bytes, tiles: int, group_bytes: int, item_bytes: int) -> Bytes:
    """Each row has groups of items. Within a group, puts the 16 rows' items side by side."""
    items = values.reshape(tiles, TILE_ROWS, -1, group_bytes // item_bytes, item_bytes)
    return items.transpose(0, 2, 3, 1, 4).reshape(tiles, -1, TILE_ROWS * group_bytes)


def _pack(steps: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    if bits == 8:
        return steps
    planes = [_merge(steps & np.uint32(0x0F0F0F0F), 4)]
    if bits > 4:
        planes.append(_merge(steps >> np.uint32(4) & np.uint32(0x0F0F0F0F), bits - 4))
    return np.concatenate(planes, 2)


def _merge(steps: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    """Puts as many consecutive steps into each byte as fit, the first in its lowest bits."""
    count = 8 // bits
    merged = steps[:, :, ::count].copy()
    for place in range(1, count):
        merged |= steps[:, :, place::count] << np.uint32(bits * place)
    return merged
