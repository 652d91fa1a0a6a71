/* Multiplies a band of weights by a group of rows. Each block is unpacked once for the whole group,
 * which is why a few rows cost little more than one.
 *
 * A family supplies GROUP_ROWS and these:
 *   TILES_AT_ONCE                          how many of a band's tiles its registers have room for
 *   dot(bits, sums, weights, activations)  adds each lane's 4 products to its sums
 *   widen(bits, sums)                      turns what `dot` accumulates into 32-bit integers
 *   steps_per_sum(bits)                    how many dots fit before that must be done: 4 or 8
 *   SIGNED_WEIGHT_SHIFT                    what `dot` adds to 8-bit weights, if it needs them unsigned
 */

enum {
    TILE_PARTS = TILE_ROWS / LANES,
    PARTS = TILES_AT_ONCE * TILE_PARTS,
    CACHE_LINE_BYTES = 64,
    /* Far enough to cover the latency of memory at its full bandwidth. */
    PREFETCH_BYTES = 4096,
    /* Prefetch into L2, because a whole band may be fetched ahead and that is more than L1
     * holds. */
    PREFETCH_TO_L2 = 2,
    /* From this many groups on, it pays to unpack a few blocks into L1 for all of them. */
    STAGING_GROUPS = 3,
    STAGED_BLOCKS = 2 * BLOCKS_PER_HEADER,
};

typedef struct {
    bytes integers[BLOCK_STEPS][PARTS];
    floats scales[2][PARTS];
} staged_block;

/* The kernel's position in its first tile: a block of the matrix, or a staged copy of one. */
typedef struct {
    const uint8_t *header, *block;
    size_t tile_bytes;
    const staged_block *staged;
} cursor;

/* Weights to fetch from memory while others are multiplied. */
typedef struct {
    uintptr_t next;
    size_t step;
} lookahead;

INLINE bool has_second_scales(int format) { return header_bytes(format) > 0; }

INLINE void enter_block(int format, cursor *at, int index) {
    if (header_bytes(format) && index % BLOCKS_PER_HEADER == 0) {
        at->header = at->block;
        at->block += header_bytes(format);
    }
}

/* The address of a part's values, given the first tile's. Each value is `lane_bytes` wide. */
INLINE const uint8_t *part_of(const uint8_t *values, size_t lane_bytes, cursor at, int part) {
    return values + (size_t)(part / TILE_PARTS) * at.tile_bytes + (size_t)(part % TILE_PARTS) * LANES * lane_bytes;
}

INLINE bytes integers_at(int format, bool staged, cursor at, int step, int part) {
    if (staged) return at.staged->integers[step][part];
    const uint8_t *vectors = part_of(at.block + SCALE_BYTES, STEP_COLUMNS, at, part);
    const uint32_t each_byte = 0x01010101;
    const int bits = bits_of(format);
    if (bits == 8) return load_bytes(vectors + step * VECTOR_BYTES);
    bytes low = load_bytes(vectors + step / 2 * VECTOR_BYTES) >> (step % 2 * 4) & 15 * each_byte;
    if (bits == 4) return low;
    int extra = bits - 4, first_bit = step * extra, shift = first_bit % 8;
    bytes high = load_bytes(vectors + (4 + first_bit / 8) * VECTOR_BYTES);
    high = shift < 4 ? high << (4 - shift) : high >> (shift - 4);
    return low | (high & ((1u << extra) - 1) * 16 * each_byte);
}

/* K formats have a second set of scales. In Q6_K it applies to the block's last 16 columns. In the
 * others it holds the minimums, divided by 8 to match the activations' correction. */
INLINE floats scales_at(int format, bool staged, cursor at, bool second, int part) {
    if (staged) return at.staged->scales[second][part];
    if (!header_bytes(format)) return load_halves(part_of(at.block, 2, at, part));
    floats integers = load_int8s(part_of(at.block + (second ? TILE_ROWS : 0), 1, at, part));
    if (second && has_minimums(format))
        return load_halves(part_of(at.header + SCALE_BYTES, 2, at, part)) * 0.125f * integers;
    return load_halves(part_of(at.header, 2, at, part)) * integers;
}

/* Adds the products of `steps` steps of one block, from `first` on, to the sums. */
INLINE void add_steps(int format, bool staged, int rows, cursor at, int first, int steps,
                      const activation_block *x, floats sums[][PARTS]) {
    const int bits = bits_of(format), zero = bits == 8 ? SIGNED_WEIGHT_SHIFT : zero_of(format);
    ints dots[GROUP_ROWS][PARTS] = {0};
    UNROLLED for (int step = first; step < first + steps; step++) {
        bytes weights[PARTS];
        UNROLLED for (int part = 0; part < PARTS; part++)
            weights[part] = integers_at(format, staged, at, step, part);
        UNROLLED for (int row = 0; row < rows; row++) {
            bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++)
                dots[row][part] = dot(bits, dots[row][part], weights[part], four);
        }
    }
    floats scales[PARTS];
    UNROLLED for (int part = 0; part < PARTS; part++)
        scales[part] = scales_at(format, staged, at, format == NUCLEO_Q6_K && first, part);
    UNROLLED for (int row = 0; row < rows; row++) {
        float correction = steps == BLOCK_STEPS ? x[row].correction : x[row].half_corrections[first > 0];
        floats scale = splat(x[row].scale), shift = splat(correction) * ((float)zero / 8);
        UNROLLED for (int part = 0; part < PARTS; part++) {
            floats raw = to_floats(widen(bits, dots[row][part]));
            sums[row][part] = fused(zero ? fused(raw, scale, shift) : raw * scale, scales[part], sums[row][part]);
        }
    }
}

INLINE void add_block(int format, bool staged, int rows, cursor at, const activation_block *x,
                      floats sums[][PARTS]) {
    const int steps = format == NUCLEO_Q6_K ? BLOCK_STEPS / 2 : steps_per_sum(bits_of(format));
    UNROLLED for (int first = 0; first < BLOCK_STEPS; first += steps)
        add_steps(format, staged, rows, at, first, steps, x, sums);
    if (!has_minimums(format)) return;
    UNROLLED for (int part = 0; part < PARTS; part++) {
        floats minimum_eighths = scales_at(format, staged, at, true, part);
        UNROLLED for (int row = 0; row < rows; row++)
            sums[row][part] = fused(splat(x[row].correction), minimum_eighths, sums[row][part]);
    }
}

/* Multiplies `blocks` blocks by one group of rows, and adds the result to `products`. */
INLINE void multiply_group(int format, bool staged, int rows, cursor at, int blocks,
                           const activation_block *x, float *products, bool from_zero, lookahead *ahead) {
    /* Prefetch enough lines for each block that the groups together fetch the whole next tile. */
    const size_t sharing_groups = staged ? STAGING_GROUPS : 1;
    const size_t lines = (TILES_AT_ONCE * block_bytes(format) / sharing_groups + CACHE_LINE_BYTES - 1) / CACHE_LINE_BYTES;
    floats sums[GROUP_ROWS][PARTS];
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++)
            sums[row][part] = from_zero ? splat(0) : load_floats(products + row * BAND_ROWS + part * LANES);
    for (int index = 0; index < blocks; index++, x += rows) {
        if (!staged) enter_block(format, &at, index);
        UNROLLED for (size_t line = 0; line < lines; line++)
            __builtin_prefetch((const void *)(ahead->next + line * CACHE_LINE_BYTES), 0, PREFETCH_TO_L2);
        ahead->next += ahead->step;
        add_block(format, staged, rows, at, x, sums);
        if (staged) at.staged++;
        if (!staged) at.block += block_bytes(format);
    }
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++)
            store_floats(products + row * BAND_ROWS + part * LANES, sums[row][part]);
}

INLINE void stage(int format, cursor *at, int blocks, staged_block *staged) {
    for (int index = 0; index < blocks; index++, at->block += block_bytes(format)) {
        enter_block(format, at, index);
        UNROLLED for (int part = 0; part < PARTS; part++) {
            UNROLLED for (int step = 0; step < BLOCK_STEPS; step++)
                staged[index].integers[step][part] = integers_at(format, false, *at, step, part);
            UNROLLED for (int set = 0; set <= has_second_scales(format); set++)
                staged[index].scales[set][part] = scales_at(format, false, *at, set, part);
        }
    }
}

INLINE void multiply_as(int format, const nucleo_matrix *matrix, int tile,
                        const activation_block *x, int rows, float *products) {
    const int blocks = matrix->columns / BLOCK_COLUMNS, groups = (rows + GROUP_ROWS - 1) / GROUP_ROWS;
    const int staged_rows = bits_of(format) < 8 && rows / GROUP_ROWS >= STAGING_GROUPS ? rows - rows % GROUP_ROWS : 0;
    const size_t stride = tile_bytes(matrix), size = TILES_AT_ONCE * stride;
    const cursor start = {.block = matrix->tiles + (size_t)tile * stride, .tile_bytes = stride};
    /* Only the first group of rows reads the weights from memory. Every group therefore prefetches
     * a share of the next tile, which keeps the memory bus busy. */
    lookahead ahead = {
        .next = (uintptr_t)start.block + (groups * TILES_AT_ONCE > 1 ? size : PREFETCH_BYTES),
        .step = size / (size_t)(blocks * groups),
    };

    cursor at = start;
    for (int done = 0; staged_rows && done < blocks; done += STAGED_BLOCKS) {
        const int count = blocks - done < STAGED_BLOCKS ? blocks - done : STAGED_BLOCKS;
        staged_block staged[STAGED_BLOCKS];
        stage(format, &at, count, staged);
        for (int first = 0; first < staged_rows; first += GROUP_ROWS)
            multiply_group(format, true, GROUP_ROWS, (cursor){.staged = staged}, count,
                           x + first * blocks + done * GROUP_ROWS, products + first * BAND_ROWS, done == 0, &ahead);
    }

    for (int first = staged_rows; first < rows; first += GROUP_ROWS) {
        const int count = rows - first < GROUP_ROWS ? rows - first : GROUP_ROWS;
#define WITH_ROWS(n) \
    if (n <= GROUP_ROWS && count == n) multiply_group(format, false, n, start, blocks, x + first * blocks, products + first * BAND_ROWS, true, &ahead)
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

static void multiply(const nucleo_matrix *matrix, int band, const activation_block *activations,
                     int rows, float *products) {
    for (int tile = 0; tile < BAND_TILES; tile += TILES_AT_ONCE) {
#define AS(known) \
    if (matrix->format == known) multiply_as(known, matrix, band * BAND_TILES + tile, activations, rows, products + tile * TILE_ROWS)
        AS(NUCLEO_Q4_0);
        AS(NUCLEO_Q5_0);
        AS(NUCLEO_Q8_0);
        AS(NUCLEO_Q4_K);
        AS(NUCLEO_Q5_K);
        AS(NUCLEO_Q6_K);
#undef AS
    }
}
