"""The types of weights that nucleo reads, and the size of their tiles."""

from typing import Literal, NamedTuple

TILE_ROWS, BLOCK_COLUMNS, BLOCKS_PER_HEADER = 16, 32, 8
# The core works on two tiles at a time.
BAND_ROWS = 2 * TILE_ROWS

WeightType = Literal["Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


class Layout(NamedTuple):
    """How a type of weights is tiled. The C core's tiles.h gives the bytes."""

    # Its number in the C core.
    code: int
    bits: int
    header_bytes: int

    @property
    def column_multiple(self) -> int:
        return BLOCK_COLUMNS * (BLOCKS_PER_HEADER if self.header_bytes else 1)

    def size_bytes(self, rows: int, columns: int) -> int:
        blocks = columns // BLOCK_COLUMNS
        tile = blocks * (32 + 64 * self.bits) + blocks // BLOCKS_PER_HEADER * self.header_bytes
        return padded_rows(rows) // TILE_ROWS * tile


LAYOUTS: dict[WeightType, Layout] = {
    "Q4_0": Layout(0, 4, 0),
    "Q5_0": Layout(1, 5, 0),
    "Q8_0": Layout(2, 8, 0),
    "Q4_K": Layout(3, 4, 64),
    "Q5_K": Layout(4, 5, 64),
    "Q6_K": Layout(5, 6, 32),
}


def padded_rows(rows: int) -> int:
    return rows + -rows % BAND_ROWS
