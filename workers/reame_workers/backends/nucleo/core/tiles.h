/* The layout of weights in memory.
 *
 * A matrix is a run of tiles, each with 16 rows. A tile is a run of blocks, each with 32 columns:
 *
 *   32 bytes     its scales, which tiles.c decodes for each format
 *   64 * bits/2  its integers, in vectors of 64 bytes
 *
 * Byte 4r + c of a vector belongs to row r and column 4s + c, for some step s from 0 to 7. So one
 * instruction multiplies 16 rows by the same 4 activations, and no sum crosses lanes. With 8 bits,
 * vector s is step s. Otherwise vector s/2 has its low 4 bits, the even step in the low half of each
 * byte, and the vectors after the fourth have the remaining bits of steps 0, 1, ... from bit 0 up.
 *
 * In a K format, every 8 blocks follow a header with an f16 factor for each row's scales, and then,
 * if the format has minimums, another for those.
 */
#ifndef NUCLEO_TILES_H
#define NUCLEO_TILES_H

#include <stdbool.h>

#include "nucleo.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    TILE_ROWS = 16,
    /* A band is the unit of work: neighbouring tiles, which can share each load of an activation. */
    BAND_TILES = 2,
    BAND_ROWS = BAND_TILES * TILE_ROWS,
    BLOCK_COLUMNS = 32,
    STEP_COLUMNS = 4,
    BLOCK_STEPS = BLOCK_COLUMNS / STEP_COLUMNS,
    VECTOR_BYTES = TILE_ROWS * STEP_COLUMNS,
    SCALE_BYTES = 32,
    BLOCKS_PER_HEADER = 8,
};

INLINE int bits_of(int format) {
    return format == NUCLEO_Q8_0                            ? 8
           : format == NUCLEO_Q6_K                          ? 6
           : format == NUCLEO_Q5_0 || format == NUCLEO_Q5_K ? 5
                                                            : 4;
}

INLINE bool has_minimums(int format) { return format == NUCLEO_Q4_K || format == NUCLEO_Q5_K; }

/* The stored integer that stands for zero. */
INLINE int zero_of(int format) {
    return has_minimums(format) || format == NUCLEO_Q8_0 ? 0 : 1 << (bits_of(format) - 1);
}

INLINE size_t header_bytes(int format) {
    return has_minimums(format) ? 2 * SCALE_BYTES : format == NUCLEO_Q6_K ? SCALE_BYTES : 0;
}

INLINE size_t block_bytes(int format) {
    return SCALE_BYTES + (size_t)bits_of(format) * TILE_ROWS * BLOCK_COLUMNS / 8;
}

INLINE size_t tile_bytes(const nucleo_matrix *matrix) {
    size_t blocks = (size_t)matrix->columns / BLOCK_COLUMNS;
    return blocks * block_bytes(matrix->format) +
           blocks / BLOCKS_PER_HEADER * header_bytes(matrix->format);
}

/* The 32 weights of one row in one block. */
void weights_at(const nucleo_matrix *matrix, int row, int block, float *weights);

#endif
