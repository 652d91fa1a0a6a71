/* The layout of weights in memory.
 *
 * A matrix is a run of tiles, each with 16 rows. A tile is a run of blocks, each with 32 columns. A
 * quantized block has its scales, and then its integers in vectors of 64 bytes.
 *
 * Byte 4r + c of a vector belongs to row r and column 4s + c, for some step s from 0 to 7. So one
 * instruction multiplies 16 rows by the same 4 activations, and no sum crosses lanes. The first
 * vectors have the low 8, 4 or 2 bits of steps 0, 1, ..., which fill each byte from bit 0 up. The
 * vectors after those have any remaining bits in the same way.
 *
 * A weight is scale * level, or scale * integer - minimum if the format has minimums. An integer's
 * level comes from the format's table if it has one. Otherwise 8 bits are signed, and fewer have
 * half their range subtracted.
 *
 * A block of floats has the 16 rows' values of column 0, then those of column 1, and so on.
 */
#ifndef NUCLEO_TILES_H
#define NUCLEO_TILES_H

#include <stdbool.h>

#include "nucleo.h"

/* Formats and loop counts are constants after inlining, so unrolling turns indexed arrays into
 * registers. The results are the same without either, and the tests then compile far sooner. */
#ifdef NUCLEO_CHECK
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__ /* It would unroll by a given count before inlining, when the real one is unknown. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#endif

enum {
    TILE_ROWS = 16,
    /* A band is the unit of work: neighbouring tiles, which can share each load of an activation. */
    BAND_TILES = 2,
    BAND_ROWS = BAND_TILES * TILE_ROWS,
    BLOCK_COLUMNS = 32,
    STEP_COLUMNS = 4,
    BLOCK_STEPS = BLOCK_COLUMNS / STEP_COLUMNS,
    VECTOR_BYTES = TILE_ROWS * STEP_COLUMNS,
    BLOCKS_PER_HEADER = 8,
    HALVES_BYTES = 2 * TILE_ROWS,
    /* NUCLEO_Q8_BOUNDED has the bytes of Q8_0, and a promise that dot_pairs.h relies on. In each row
     * of a block, the integers of columns 4s and 4s + 1 have at most this Euclidean norm, and so do
     * those of the other columns. */
    BOUNDED_NORM = 181,
};

/* How a block stores a scale for each of its 16 rows. Any minimums follow, in the same form. */
typedef enum {
    NO_SCALES, /* The weights are floats. */
    F16_SCALES,
    POWER_SCALES, /* A byte e, for 2^(e - 128). */
    /* With the next two, every 8 blocks follow a header. It has an f16 factor for each row's scales,
     * and then, if the format has minimums, another for those. */
    BYTE_SCALES,   /* A signed byte. */
    NIBBLE_SCALES, /* The low half of a byte, whose high half is the minimum. */
} scale_form;

typedef struct {
    int bits;
    scale_form scales;
    /* A span is the columns that share a scale. With 2, the first's scales precede the second's. */
    int spans;
    bool has_minimums;
    /* Or NULL. As signed numbers, the levels fit in `level_bits`. */
    const int8_t *levels;
    int level_bits;
} tile_format;

static const int8_t IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
/* Twice the values of a 4-bit float. */
static const int8_t FP4_LEVELS[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const tile_format FORMATS[NUCLEO_FORMATS] = {
    [NUCLEO_Q4_0] = {4, F16_SCALES, .spans = 1},
    [NUCLEO_Q4_1] = {4, F16_SCALES, .spans = 1, .has_minimums = true},
    [NUCLEO_Q5_0] = {5, F16_SCALES, .spans = 1},
    [NUCLEO_Q5_1] = {5, F16_SCALES, .spans = 1, .has_minimums = true},
    [NUCLEO_Q8_0] = {8, F16_SCALES, .spans = 1},
    [NUCLEO_Q8_BOUNDED] = {8, F16_SCALES, .spans = 1},
    [NUCLEO_Q2_K] = {2, NIBBLE_SCALES, .spans = 2, .has_minimums = true},
    [NUCLEO_Q3_K] = {3, BYTE_SCALES, .spans = 2},
    [NUCLEO_Q4_K] = {4, BYTE_SCALES, .spans = 1, .has_minimums = true},
    [NUCLEO_Q5_K] = {5, BYTE_SCALES, .spans = 1, .has_minimums = true},
    [NUCLEO_Q6_K] = {6, BYTE_SCALES, .spans = 2},
    [NUCLEO_IQ4_NL] = {4, F16_SCALES, .spans = 1, .levels = IQ4_LEVELS, .level_bits = 8},
    [NUCLEO_IQ4_XS] = {4, BYTE_SCALES, .spans = 1, .levels = IQ4_LEVELS, .level_bits = 8},
    [NUCLEO_MXFP4] = {4, POWER_SCALES, .spans = 1, .levels = FP4_LEVELS, .level_bits = 5},
    [NUCLEO_F16] = {16, .scales = NO_SCALES},
    [NUCLEO_BF16] = {16, .scales = NO_SCALES},
    [NUCLEO_F32] = {32, .scales = NO_SCALES},
};

INLINE int level_bits(int format) {
    return FORMATS[format].level_bits ? FORMATS[format].level_bits : FORMATS[format].bits;
}

/* How many of an integer's bits are in the first vectors. */
INLINE int low_bits(int format) { return FORMATS[format].bits == 8 ? 8 : FORMATS[format].bits >= 4 ? 4 : 2; }

INLINE size_t header_bytes(int format) {
    const bool has_header = FORMATS[format].scales == BYTE_SCALES || FORMATS[format].scales == NIBBLE_SCALES;
    return has_header ? HALVES_BYTES * (1u + FORMATS[format].has_minimums) : 0;
}

/* A block's scales and minimums. */
INLINE size_t scale_bytes(int format) {
    const scale_form form = FORMATS[format].scales;
    const int sets = FORMATS[format].spans + (FORMATS[format].has_minimums && form != NIBBLE_SCALES);
    return (size_t)sets * (form == F16_SCALES ? HALVES_BYTES : TILE_ROWS);
}

INLINE size_t block_bytes(int format) {
    return scale_bytes(format) + (size_t)FORMATS[format].bits * TILE_ROWS * BLOCK_COLUMNS / 8;
}

INLINE size_t tile_bytes(const nucleo_matrix *matrix) {
    size_t blocks = (size_t)matrix->columns / BLOCK_COLUMNS;
    return blocks * block_bytes(matrix->format) +
           blocks / BLOCKS_PER_HEADER * header_bytes(matrix->format);
}

/* The 32 weights of one row in one block. */
void weights_at(const nucleo_matrix *matrix, int row, int block, float *weights);

#endif
