/* Reads weights back out of their tiles, one row at a time. */
#include "tiles.h"

#include <string.h>

#include "half.h"

/* One row of one block. */
typedef struct {
    int format, lane;
    const uint8_t *header, *block;
} place;

static uint16_t short_at(const uint8_t *shorts, int index) {
    uint16_t bits;
    memcpy(&bits, shorts + sizeof bits * (size_t)index, sizeof bits);
    return bits;
}

static float half_at(const uint8_t *halves, int index) { return half_to_float(short_at(halves, index)); }

static float float_at(place at, int column) {
    const int index = column * TILE_ROWS + at.lane;
    if (at.format == NUCLEO_F16) return half_at(at.block, index);
    float value;
    if (at.format == NUCLEO_BF16) {
        memcpy(&value, &(uint32_t){(uint32_t)short_at(at.block, index) << 16}, sizeof value);
    } else {
        memcpy(&value, at.block + sizeof value * (size_t)index, sizeof value);
    }
    return value;
}

static float scale_at(place at, int span) {
    const uint8_t byte = at.block[span * TILE_ROWS + at.lane];
    switch (FORMATS[at.format].scales) {
    case POWER_SCALES: return ldexpf(1, byte - 128);
    case BYTE_SCALES: return half_at(at.header, at.lane) * (int8_t)byte;
    case NIBBLE_SCALES: return half_at(at.header, at.lane) * (float)(byte & 15);
    default: return half_at(at.block, at.lane);
    }
}

static float minimum_at(place at, int span) {
    const int second = TILE_ROWS + at.lane;
    if (!FORMATS[at.format].has_minimums) return 0;
    switch (FORMATS[at.format].scales) {
    case BYTE_SCALES: return half_at(at.header, second) * (int8_t)at.block[second];
    case NIBBLE_SCALES: return half_at(at.header, second) * (float)(at.block[span * TILE_ROWS + at.lane] >> 4);
    default: return half_at(at.block, second);
    }
}

/* The `bits` bits that the vectors from number `first` on hold for a column. */
static int field_at(place at, int first, int bits, int column) {
    const int position = column / STEP_COLUMNS * bits;
    const uint8_t *vector = at.block + scale_bytes(at.format) + (first + position / 8) * VECTOR_BYTES;
    return vector[at.lane * STEP_COLUMNS + column % STEP_COLUMNS] >> position % 8 & ((1 << bits) - 1);
}

static int level_at(place at, int column) {
    const tile_format *format = &FORMATS[at.format];
    const int low = low_bits(at.format);
    int integer = field_at(at, 0, low, column);
    if (format->bits > low) integer |= field_at(at, low, format->bits - low, column) << low;
    if (format->levels) return format->levels[integer];
    if (format->has_minimums) return integer;
    return format->bits == 8 ? (int8_t)integer : integer - (1 << (format->bits - 1));
}

void weights_at(const nucleo_matrix *matrix, int row, int block, float *weights) {
    const int format = matrix->format;
    const size_t run_bytes = header_bytes(format) + BLOCKS_PER_HEADER * block_bytes(format);
    place at = {.format = format, .lane = row % TILE_ROWS};
    at.header = matrix->tiles + (size_t)(row / TILE_ROWS) * tile_bytes(matrix) +
                (size_t)(block / BLOCKS_PER_HEADER) * run_bytes;
    at.block = at.header + header_bytes(format) + (size_t)(block % BLOCKS_PER_HEADER) * block_bytes(format);

    if (FORMATS[format].scales == NO_SCALES) {
        for (int column = 0; column < BLOCK_COLUMNS; column++) weights[column] = float_at(at, column);
        return;
    }
    const int span_columns = BLOCK_COLUMNS / FORMATS[format].spans;
    for (int span = 0; span < FORMATS[format].spans; span++) {
        const float scale = scale_at(at, span), minimum = minimum_at(at, span);
        for (int column = span * span_columns; column < (span + 1) * span_columns; column++)
            weights[column] = scale * (float)level_at(at, column) - minimum;
    }
}
