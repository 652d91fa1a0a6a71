"""Splits the blocks of each quantized GGUF type into their integers and their scales."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.models.nuc.weight_types import WeightType

Bytes = NDArray[np.uint8]


class Parts(NamedTuple):
    """The first axis of each array is the GGUF block."""

    # One to a byte, in the order of their columns.
    integers: Bytes
    # For each 32 columns, in the order of tiles.h: the bits of f16 values, or single bytes.
    scales: NDArray[Any]
    # For each 256 columns, the f16 factors of those bytes.
    factors: NDArray[np.uint16] | None = None


def _fields(packed: Bytes, bits: int, run: int) -> Bytes:
    """Unpacks fields of `bits` bits. Each `run` bytes hold `run` consecutive fields in their lowest
    bits, the next `run` fields in the bits above those, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields = (packed.reshape(len(packed), -1, 1, run) >> shifts) & np.uint8(2**bits - 1)
    return fields.reshape(len(packed), -1)


def _joined(low: Bytes, high: Bytes, low_bits: int = 4) -> Bytes:
    return low | high << np.uint8(low_bits)


def _halves(packed: Bytes) -> NDArray[np.uint16]:
    return packed.view(np.uint16)


def _scale_and_minimum(packed: Bytes) -> NDArray[np.uint16]:
    """Q4_1 and Q5_1 add their second f16, and nucleo subtracts it, so its sign is flipped."""
    return _halves(packed) ^ np.array([0, 0x8000], np.uint16)


def _signed_six_bits(low: Bytes, high: Bytes) -> NDArray[np.int8]:
    return _joined(low, high).view(np.int8) - np.int8(32)


def _six_bit_pairs(packed: Bytes) -> Bytes:
    """Unpacks eight 6-bit scales and eight minimums from 12 bytes. The top bits of the last four
    are stored in the bytes of the first four."""
    scales, minimums, rest = packed[:, :4], packed[:, 4:8], packed[:, 8:]
    both = [
        np.hstack([first & 63, low | first >> 6 << 4])
        for first, low in ((scales, rest & 15), (minimums, rest >> 4))
    ]
    return np.stack(both, -1).astype(np.uint8)


def _q4_0(b: Bytes) -> Parts:
    return Parts(_fields(b[:, 2:], 4, 16), _halves(b[:, :2]))


def _q4_1(b: Bytes) -> Parts:
    return Parts(_fields(b[:, 4:], 4, 16), _scale_and_minimum(b[:, :4]))


def _q5_0(b: Bytes) -> Parts:
    return Parts(_joined(_fields(b[:, 6:], 4, 16), _fields(b[:, 2:6], 1, 1)), _halves(b[:, :2]))


def _q5_1(b: Bytes) -> Parts:
    integers = _joined(_fields(b[:, 8:], 4, 16), _fields(b[:, 4:8], 1, 1))
    return Parts(integers, _scale_and_minimum(b[:, :4]))


def _q8_0(b: Bytes) -> Parts:
    return Parts(b[:, 2:], _halves(b[:, :2]))


def _q2_k(b: Bytes) -> Parts:
    return Parts(_fields(b[:, 16:80], 2, 32), b[:, :16], _halves(b[:, 80:]))


def _q3_k(b: Bytes) -> Parts:
    integers = _joined(_fields(b[:, 32:96], 2, 32), _fields(b[:, :32], 1, 32), low_bits=2)
    scales = _signed_six_bits(_fields(b[:, 96:104], 4, 8), _fields(b[:, 104:108], 2, 4))
    return Parts(integers, scales, _halves(b[:, 108:]))


def _q4_k(b: Bytes) -> Parts:
    return Parts(_fields(b[:, 16:], 4, 32), _six_bit_pairs(b[:, 4:16]), _halves(b[:, :4]))


def _q5_k(b: Bytes) -> Parts:
    integers = _joined(_fields(b[:, 48:], 4, 32), _fields(b[:, 16:48], 1, 32))
    return Parts(integers, _six_bit_pairs(b[:, 4:16]), _halves(b[:, :4]))


def _q6_k(b: Bytes) -> Parts:
    integers = _joined(_fields(b[:, :128], 4, 64), _fields(b[:, 128:192], 2, 32))
    return Parts(integers, b[:, 192:208], _halves(b[:, 208:]))


def _iq4_xs(b: Bytes) -> Parts:
    scales = _signed_six_bits(_fields(b[:, 4:8], 4, 1), _fields(b[:, 2:4], 2, 1))
    return Parts(_fields(b[:, 8:], 4, 16), scales, _halves(b[:, :2]))


def _mxfp4(b: Bytes) -> Parts:
    return Parts(_fields(b[:, 1:], 4, 16), b[:, :1])


class BlockType(NamedTuple):
    size_bytes: int
    split: Callable[[Bytes], Parts]


BLOCK_TYPES: dict[WeightType, BlockType] = {
    "Q4_0": BlockType(18, _q4_0),
    "Q4_1": BlockType(20, _q4_1),
    "Q5_0": BlockType(22, _q5_0),
    "Q5_1": BlockType(24, _q5_1),
    "Q8_0": BlockType(34, _q8_0),
    "Q2_K": BlockType(84, _q2_k),
    "Q3_K": BlockType(110, _q3_k),
    "Q4_K": BlockType(144, _q4_k),
    "Q5_K": BlockType(176, _q5_k),
    "Q6_K": BlockType(210, _q6_k),
    # It differs from Q4_0 only in what its integers stand for.
    "IQ4_NL": BlockType(18, _q4_0),
    "IQ4_XS": BlockType(136, _iq4_xs),
    "MXFP4": BlockType(17, _mxfp4),
}
