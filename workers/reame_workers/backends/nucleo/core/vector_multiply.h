/* Multiplies a tile of weights by a group of rows. Each block is unpacked once for the whole group,
 * which is why a few rows cost little more than one.
 *
 * A family supplies GROUP_ROWS and these:
 *   dot(bits, sums, weights, activations)  adds each lane's 4 products to its sums
 *   widen(bits, sums)                      turns what `dot` accumulates into 32-bit integers
 *   steps_per_sum(bits)                    how many dots fit before that must be done: 4 or 8
 *   SIGNED_WEIGHT_SHIFT                    what `dot` adds to 8-bit weights, if it wants no sign
 */

enum {
    PARTS = TILE_ROWS / LANES,
    CACHE_LINE_BYTES = 64,
    /* Far enough to cover the latency of memory at its full bandwidth. */
    PREFETCH_BYTES = 4096,
};

/* Weights to fetch from memory while others are multiplied. */
typedef struct {
    uintptr_t next;
    size_t line_step, block_step;
} lookahead;

INLINE bytes unpack(int bits, const uint8_t *vectors, int step) {
    const uint32_t each_byte = 0x01010101;
    if (bits == 8) return load_bytes(vectors + step * VECTOR_BYTES);
    bytes low = load_bytes(vectors + step / 2 * VECTOR_BYTES) >> (step % 2 * 4) & 15 * each_byte;
    if (bits == 4) return low;
    int extra = bits - 4, first_bit = step * extra, shift = first_bit % 8;
    bytes high = load_bytes(vectors + (4 + first_bit / 8) * VECTOR_BYTES);
    high = shift < 4 ? high << (4 - shift) : high >> (shift - 4);
    return low | (high & ((1u << extra) - 1) * 16 * each_byte);
}

/* The scales of the rows from `lane` on. `second` chooses a K format's second set. */
INLINE floats scales_of(int format, const uint8_t *header, const uint8_t *block, int lane,
                        bool second) {
    if (!header_bytes(format)) return load_halves(block + 2 * lane);
    const uint8_t *factors = header + (second && has_minimums(format) ? SCALE_BYTES : 0);
    return load_halves(factors + 2 * lane) * load_int8s(block + (second ? TILE_ROWS : 0) + lane);
}

/* Adds the products of `steps` steps of one block, from `first` on, to the sums. */
INLINE void add_steps(int format, int rows, const uint8_t *header, const uint8_t *block, int first,
                      int steps, const activation_block *x, floats sums[][PARTS]) {
    const int bits = bits_of(format), zero = bits == 8 ? SIGNED_WEIGHT_SHIFT : zero_of(format);
    ints dots[GROUP_ROWS][PARTS] = {0};
    UNROLLED for (int step = first; step < first + steps; step++) {
        bytes weights[PARTS];
        UNROLLED for (int part = 0; part < PARTS; part++)
            weights[part] = unpack(bits, block + SCALE_BYTES + sizeof(bytes) * (size_t)part, step);
        UNROLLED for (int row = 0; row < rows; row++) {
            bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++)
                dots[row][part] = dot(bits, dots[row][part], weights[part], four);
        }
    }
    UNROLLED for (int part = 0; part < PARTS; part++) {
        floats scales = scales_of(format, header, block, part * LANES, format == NUCLEO_Q6_K && first);
        UNROLLED for (int row = 0; row < rows; row++) {
            float correction = steps == BLOCK_STEPS ? x[row].correction : x[row].half_corrections[first > 0];
            floats raw = to_floats(widen(bits, dots[row][part])), scale = splat(x[row].scale);
            floats product = zero ? fused(raw, scale, splat(correction) * ((float)zero / 8)) : raw * scale;
            sums[row][part] = fused(product, scales, sums[row][part]);
        }
    }
}

INLINE void subtract_minimums(int format, int rows, const uint8_t *header, const uint8_t *block,
                              const activation_block *x, floats sums[][PARTS]) {
    UNROLLED for (int part = 0; part < PARTS; part++) {
        floats eighths = scales_of(format, header, block, part * LANES, true) * 0.125f;
        UNROLLED for (int row = 0; row < rows; row++)
            sums[row][part] = fused(splat(x[row].correction), eighths, sums[row][part]);
    }
}

INLINE void multiply_group(int format, int rows, const uint8_t *block, int blocks,
                           const activation_block *x, float (*products)[TILE_ROWS],
                           lookahead ahead) {
    const int steps = format == NUCLEO_Q6_K ? BLOCK_STEPS / 2 : steps_per_sum(bits_of(format));
    const uint8_t *header = NULL;
    floats sums[GROUP_ROWS][PARTS] = {0};
    for (int index = 0; index < blocks; index++, block += block_bytes(format), x += rows) {
        if (header_bytes(format) && index % BLOCKS_PER_HEADER == 0) {
            header = block;
            block += header_bytes(format);
        }
        UNROLLED for (size_t line = 0; line * CACHE_LINE_BYTES < block_bytes(format); line++)
            __builtin_prefetch((const void *)(ahead.next + line * ahead.line_step));
        ahead.next += ahead.block_step;
        UNROLLED for (int first = 0; first < BLOCK_STEPS; first += steps)
            add_steps(format, rows, header, block, first, steps, x, sums);
        if (has_minimums(format)) subtract_minimums(format, rows, header, block, x, sums);
    }
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++)
            store_floats(products[row] + part * LANES, sums[row][part]);
}

INLINE void multiply_as(int format, const nucleo_matrix *matrix, int tile,
                        const activation_block *activations, int rows,
                        float (*products)[TILE_ROWS]) {
    const int blocks = matrix->columns / BLOCK_COLUMNS;
    const size_t size = tile_bytes(matrix), groups = (size_t)(rows + GROUP_ROWS - 1) / GROUP_ROWS;
    const uint8_t *weights = matrix->tiles + (size_t)tile * size;
    /* Only the first group would wait for memory. So each fetches its share of the next tile, and
     * memory works all the time. */
    lookahead ahead = {
        .next = (uintptr_t)weights + (groups > 1 ? size : PREFETCH_BYTES),
        .line_step = CACHE_LINE_BYTES / groups,
        .block_step = size / (size_t)blocks / groups,
    };
    for (int first = 0; first < rows; first += GROUP_ROWS, ahead.next += size / groups) {
        const activation_block *x = activations + (size_t)first * (size_t)blocks;
        const int count = rows - first < GROUP_ROWS ? rows - first : GROUP_ROWS;
#define WITH_ROWS(n) \
    if (n <= GROUP_ROWS && count == n) multiply_group(format, n, weights, blocks, x, products + first, ahead)
        WITH_ROWS(1);
        WITH_ROWS(2);
        WITH_ROWS(3);
        WITH_ROWS(4);
        WITH_ROWS(5);
        WITH_ROWS(6);
        WITH_ROWS(7);
        WITH_ROWS(8);
#undef WITH_ROWS
    }
}

static void multiply(const nucleo_matrix *matrix, int tile, const activation_block *activations,
                     int rows, float (*products)[TILE_ROWS]) {
#define AS(known) \
    if (matrix->format == known) multiply_as(known, matrix, tile, activations, rows, products)
    AS(NUCLEO_Q4_0);
    AS(NUCLEO_Q5_0);
    AS(NUCLEO_Q8_0);
    AS(NUCLEO_Q4_K);
    AS(NUCLEO_Q5_K);
    AS(NUCLEO_Q6_K);
#undef AS
}
