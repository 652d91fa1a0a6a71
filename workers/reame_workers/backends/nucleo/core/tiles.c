/* Reads weights back out of their tiles, one row at a time. */
#include "tiles.h"

#include <string.h>

#include "half.h"

static float half_at(const uint8_t *halves, int index) {
    uint16_t bits;
    memcpy(&bits, halves + sizeof bits * (size_t)index, sizeof bits);
    return half_to_float(bits);
}

static int integer_at(int bits, const uint8_t *vectors, int lane, int column) {
    int step = column / STEP_COLUMNS;
    const uint8_t *bytes = vectors + lane * STEP_COLUMNS + column % STEP_COLUMNS;
    if (bits == 8) return (int8_t)bytes[step * VECTOR_BYTES];
    int low = bytes[step / 2 * VECTOR_BYTES] >> (step % 2 * 4) & 15;
    if (bits == 4) return low;
    int extra = bits - 4, first_bit = step * extra;
    int high = bytes[(4 + first_bit / 8) * VECTOR_BYTES] >> (first_bit % 8) & ((1 << extra) - 1);
    return low | high << 4;
}

void weights_at(const nucleo_matrix *matrix, int row, int block, float *weights) {
    int format = matrix->format, lane = row % TILE_ROWS;
    size_t run_bytes = header_bytes(format) + BLOCKS_PER_HEADER * block_bytes(format);
    const uint8_t *header = matrix->tiles + (size_t)(row / TILE_ROWS) * tile_bytes(matrix) +
                            (size_t)(block / BLOCKS_PER_HEADER) * run_bytes;
    const uint8_t *scales =
        header + header_bytes(format) + (size_t)(block % BLOCKS_PER_HEADER) * block_bytes(format);

    /* For the first 16 columns and for the last. */
    float scale[2], minimum = 0;
    if (format == NUCLEO_Q6_K) {
        scale[0] = half_at(header, lane) * (int8_t)scales[lane];
        scale[1] = half_at(header, lane) * (int8_t)scales[TILE_ROWS + lane];
    } else if (has_minimums(format)) {
        scale[0] = scale[1] = half_at(header, lane) * (int8_t)scales[lane];
        minimum = half_at(header, TILE_ROWS + lane) * (int8_t)scales[TILE_ROWS + lane];
    } else {
        scale[0] = scale[1] = half_at(scales, lane);
    }
    for (int column = 0; column < BLOCK_COLUMNS; column++) {
        int integer = integer_at(bits_of(format), scales + SCALE_BYTES, lane, column);
        weights[column] = scale[column / 16] * (float)(integer - zero_of(format)) - minimum;
    }
}
