"""The types of weights that nucleo reads, and the size of their tiles."""

from typing import Literal, NamedTuple

TILE_ROWS, BLOCK_COLUMNS, BLOCKS_PER_HEADER = 16, 32, 8
# The core works on two tiles at a time.
BAND_ROWS = 2 * TILE_ROWS

WeightType = Literal[
    "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K",
    "IQ4_NL", "IQ4_XS", "MXFP4", "F16", "BF16", "F32",
]  # fmt: skip


class Layout(NamedTuple):
    """How a type of weights is tiled. The C core's tiles.h gives the bytes."""

    # Its numbers in the C core and in a GGUF.
    code: int
    ggml_type: int
    bits: int
    # What one row has beside its weights: in each block, and in each header.
    scale_bytes: int = 0
    header_bytes: int = 0

    @property
    def column_multiple(self) -> int:
        return BLOCK_COLUMNS * (BLOCKS_PER_HEADER if self.header_bytes else 1)

    def size_bytes(self, rows: int, columns: int) -> int:
        blocks = columns // BLOCK_COLUMNS
        scales = blocks * self.scale_bytes + blocks // BLOCKS_PER_HEADER * self.header_bytes
        return padded_rows(rows) * (columns * self.bits // 8 + scales)


LAYOUTS: dict[WeightType, Layout] = {
    "Q4_0": Layout(0, ggml_type=2, bits=4, scale_bytes=2),
    "Q5_0": Layout(1, ggml_type=6, bits=5, scale_bytes=2),
    "Q8_0": Layout(2, ggml_type=8, bits=8, scale_bytes=2),
    "Q4_K": Layout(3, ggml_type=12, bits=4, scale_bytes=2, header_bytes=4),
    "Q5_K": Layout(4, ggml_type=13, bits=5, scale_bytes=2, header_bytes=4),
    "Q6_K": Layout(5, ggml_type=14, bits=6, scale_bytes=2, header_bytes=2),
    "Q4_1": Layout(6, ggml_type=3, bits=4, scale_bytes=4),
    "Q5_1": Layout(7, ggml_type=7, bits=5, scale_bytes=4),
    "Q2_K": Layout(8, ggml_type=10, bits=2, scale_bytes=2, header_bytes=4),
    "Q3_K": Layout(9, ggml_type=11, bits=3, scale_bytes=2, header_bytes=2),
    "IQ4_NL": Layout(10, ggml_type=20, bits=4, scale_bytes=2),
    "IQ4_XS": Layout(11, ggml_type=23, bits=4, scale_bytes=1, header_bytes=2),
    "MXFP4": Layout(12, ggml_type=39, bits=4, scale_bytes=1),
    "F16": Layout(13, ggml_type=1, bits=16),
    "BF16": Layout(14, ggml_type=30, bits=16),
    "F32": Layout(15, ggml_type=0, bits=32),
}

# An encoder's matrices have Q8_0's tiles, with a bound on their norms that tiles.h describes.
BOUNDED_CODE, BOUNDED_NORM = 16, 181


def padded_rows(rows: int) -> int:
    return rows + -rows % BAND_ROWS
