"""Moves a GGUF's weights into nucleo's tiles. Every integer, scale and float is carried over."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.gguf_blocks import BLOCK_TYPES, Bytes
from reame.models.nuc.weight_types import (
    BLOCK_COLUMNS,
    BLOCKS_PER_HEADER,
    LAYOUTS,
    TILE_ROWS,
    WeightType,
    padded_rows,
)

_STEP_COLUMNS = 4
_EACH_BYTE = 0x01010101


def row_bytes(weight_type: WeightType, columns: int) -> int:
    """The size of one row in a GGUF."""
    layout = LAYOUTS[weight_type]
    if weight_type not in BLOCK_TYPES:
        return columns * layout.bits // 8
    return columns // layout.column_multiple * BLOCK_TYPES[weight_type].size_bytes


def tile(weight_type: WeightType, rows: Bytes) -> bytes:
    """Tiles rows that are in GGUF's layout. The last band is padded with rows of zeros."""
    rows = np.pad(rows, ((0, padded_rows(len(rows)) - len(rows)), (0, 0)))
    tiles, bits = len(rows) // TILE_ROWS, LAYOUTS[weight_type].bits
    if weight_type not in BLOCK_TYPES:
        return _by_lane(rows.view(f"<u{bits // 8}"), tiles, 1).tobytes()

    block_type = BLOCK_TYPES[weight_type]
    parts = block_type.split(rows.reshape(-1, block_type.size_bytes))
    # Four columns move as one word. The axes become tile, block, step, row.
    words = np.ascontiguousarray(parts.integers).view(np.uint32)
    steps = words.reshape(tiles, TILE_ROWS, -1, BLOCK_COLUMNS // _STEP_COLUMNS)
    steps = steps.transpose(0, 2, 3, 1)
    vectors = np.ascontiguousarray(_pack(steps, bits)).view(np.uint8).reshape(*steps.shape[:2], -1)
    blocks = np.concatenate([_by_lane(parts.scales, tiles, steps.shape[1]), vectors], -1)
    if parts.factors is None:
        return blocks.tobytes()
    runs = blocks.reshape(tiles, -1, BLOCKS_PER_HEADER * blocks.shape[-1])
    return np.concatenate([_by_lane(parts.factors, tiles, runs.shape[1]), runs], -1).tobytes()


def _by_lane(items: NDArray[Any], tiles: int, groups: int) -> Bytes:
    """Splits each row's items into groups. In each, puts the 16 rows' like items side by side."""
    lanes = items.reshape(tiles, TILE_ROWS, groups, -1).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(lanes).view(np.uint8).reshape(tiles, groups, -1)


def _pack(steps: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    if bits == 8:
        return steps
    low = 4 if bits >= 4 else 2
    planes = [_merge(steps, low)]
    if bits > low:
        planes.append(_merge(steps >> np.uint32(low), bits - low))
    return np.concatenate(planes, 2)


def _merge(steps: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    """Puts the low bits of as many consecutive steps into each byte as fit, the first lowest."""
    count, fields = 8 // bits, steps & np.uint32((2**bits - 1) * _EACH_BYTE)
    merged = fields[:, :, ::count].copy()
    for place in range(1, count):
        merged |= fields[:, :, place::count] << np.uint32(bits * place)
    return merged
