/* Multiplies a band of weights by rows of activations. Each block of weights is read and unpacked
 * once for all the rows, which is why a few rows cost little more than one. The rows' sums stay in
 * `products`, and each is added to in the order of the blocks, whatever the number of rows.
 *
 * A family supplies GROUP_ROWS, the rows whose dot products fit in its REGISTERS, and `dot_span`.
 * That multiplies a span's bytes, less their zero, by each row's integers, exactly. Its result may
 * have a constant term, which the activations' offset removes:
 *
 *   - Without SUMS_PAIRS, the term is ROUNDER. An integer that is added to ROUNDER's bits is added
 *     to its value, so the sums need no conversion to floats.
 *   - With it, weights of 4 bits leave their zero in. */

enum {
    CACHE_LINE_BYTES = 64,
    /* Far enough to cover the latency of memory at its full bandwidth. */
    PREFETCH_BYTES = 4096,
    /* A whole band may be fetched ahead, and that is more than L1 holds. */
    PREFETCH_TO_L2 = 2,
    /* From here on, dot_pairs.h has a faster way for 8-bit weights. */
    MANY_ROWS = 16,
    /* The rows that share each conversion of weights that are floats. */
    FLOAT_ROWS = 4,
};

INLINE floats add_scaled(int format, floats dot, const activation_block *x, floats scales, floats sum) {
    if (has_integer_scales(format)) return fused(dot, splat(x->scale), sum);
    const bool has_constant = !SUMS_PAIRS || byte_bits(format) == 4;
    const floats scaled = has_constant ? fused(dot, splat(x->scale), splat(x->offset)) : dot * x->scale;
    return fused(scaled, scales, sum);
}

INLINE void add_group(weight_block block, const activation_block *x, int rows, float *products) {
    const int format = block.format;
    if (!block.is_first && REGISTERS < 32) block.copy = in_memory(block.copy);
    UNROLLED for (int span = 0; span < FORMATS[format].spans; span++) {
        floats dots[GROUP_ROWS][PARTS], scales[PARTS] = {0}, middles[PARTS] = {0};
        dot_span(block, span, x, rows, dots);
        UNROLLED for (int part = 0; part < PARTS; part++) {
            if (!has_integer_scales(format)) scales[part] = weight_scales(block, span, part);
            if (FORMATS[format].has_minimums) middles[part] = weight_middles(block, span, part);
        }
        UNROLLED for (int row = 0; row < rows; row++) {
            const floats total = splat(x[row].sums[span_index(format, span)]);
            floats sums[PARTS];
            UNROLLED for (int part = 0; part < PARTS; part++) {
                sums[part] = load_floats(products + row * BAND_ROWS + part * LANES);
                sums[part] = add_scaled(format, dots[row][part], x + row, scales[part], sums[part]);
                if (FORMATS[format].has_minimums) sums[part] = fused(total, middles[part], sums[part]);
            }
            UNROLLED for (int part = 0; part < PARTS; part++)
                store_floats(products + row * BAND_ROWS + part * LANES, sums[part]);
        }
    }
}

INLINE void add_quantized_block(weight_block first, const activation_block *x, int rows, float *products) {
    weight_block later = first;
    later.is_first = false;
    /* A copy in registers is free, so the first group then only unpacks. One in memory is best written
     * while the arithmetic units are busy. */
    int row = 0;
    if (REGISTERS >= 32 && rows > 1) {
        add_group(first, x, 0, products);
    } else if (rows < GROUP_ROWS) {
        add_group(first, x, 1, products);
        row = 1;
    } else {
        add_group(first, x, GROUP_ROWS, products);
        row = GROUP_ROWS;
    }
    for (; rows - row >= GROUP_ROWS; row += GROUP_ROWS)
        add_group(later, x + row, GROUP_ROWS, products + row * BAND_ROWS);
    for (; row < rows; row++) add_group(later, x + row, 1, products + row * BAND_ROWS);
}

INLINE floats floats_at(int format, cursor at, int column, int part) {
    const size_t size = (size_t)FORMATS[format].bits / 8;
    const uint8_t *values = part_of(at.block + (size_t)column * TILE_ROWS * size, size, at, part);
    if (format == NUCLEO_F16) return load_halves(values);
    return (floats)(format == NUCLEO_BF16 ? (bytes)load_shorts(values) << 16 : load_bytes(values));
}

INLINE void add_float_group(int format, cursor at, const activation_block *x, int rows, float *products) {
    float integers[FLOAT_ROWS][BLOCK_COLUMNS];
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int column = 0; column < BLOCK_COLUMNS; column += LANES)
            store_floats(integers[row] + column, to_floats(load_signed_bytes(x[row].integers + column)));
    floats dots[FLOAT_ROWS][PARTS] = {0};
    for (int column = 0; column < BLOCK_COLUMNS; column++) {
        UNROLLED for (int part = 0; part < PARTS; part++) {
            const floats weights = floats_at(format, at, column, part);
            UNROLLED for (int row = 0; row < rows; row++)
                dots[row][part] = fused(weights, splat(integers[row][column]), dots[row][part]);
        }
    }
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int part = 0; part < PARTS; part++) {
            float *sum = products + row * BAND_ROWS + part * LANES;
            store_floats(sum, fused(dots[row][part], splat(x[row].scale), load_floats(sum)));
        }
    }
}

INLINE void add_float_block(int format, cursor at, const activation_block *x, int rows, float *products) {
    int row = 0;
    for (; rows - row >= FLOAT_ROWS; row += FLOAT_ROWS)
        add_float_group(format, at, x + row, FLOAT_ROWS, products + row * BAND_ROWS);
    for (; row < rows; row++) add_float_group(format, at, x + row, 1, products + row * BAND_ROWS);
}

INLINE void add_block(int format, cursor at, const uint8_t table[16], const activation_block *x, int rows,
                      float *products) {
    unpacked_block copy;
    if (FORMATS[format].scales == NO_SCALES) {
        add_float_block(format, at, x, rows, products);
    } else if (SUMS_PAIRS && has_signed_bytes(format) && rows >= MANY_ROWS) {
        add_quantized_block((weight_block){format, true, true, at, table, &copy}, x, rows, products);
    } else {
        add_quantized_block((weight_block){format, true, false, at, table, &copy}, x, rows, products);
    }
}

INLINE void scale_part(float *products, int rows, int part, floats factors) {
    for (float *sum = products + part * LANES; rows--; sum += BAND_ROWS)
        store_floats(sum, load_floats(sum) * factors);
}

/* Moves past a header. With integer scales, the products so far are converted to its units. */
INLINE void enter_header(int format, cursor *at, int rows, float *products) {
    at->header = at->block;
    at->block += header_bytes(format);
    if (!has_integer_scales(format)) return;
    UNROLLED for (int part = 0; part < PARTS; part++) {
        /* This changes only a factor of zero, to one that can be divided by. */
        const floats units = halves_at(at->header, *at, 0, part) * scale_factor(format) + 0x1p-60f;
        scale_part(products, rows, part, at->units[part] / units);
        at->units[part] = units;
        if (FORMATS[format].has_minimums) at->minimum_units[part] = -halves_at(at->header, *at, 1, part) / units;
    }
}

/* Adds the products of TILES_AT_ONCE tiles, from number `tile` on. */
INLINE void add_tiles(int format, const nucleo_matrix *matrix, int tile, const activation_block *x, int rows,
                      float *products) {
    const int blocks = matrix->columns / BLOCK_COLUMNS;
    const size_t stride = tile_bytes(matrix);
    cursor at = {.block = matrix->tiles + (size_t)tile * stride, .tile_bytes = stride};
    /* Memory is fastest as one stream, so several tiles prefetch the next ones in order. */
    uintptr_t ahead = (uintptr_t)at.block + (TILES_AT_ONCE > 1 ? TILES_AT_ONCE * stride : PREFETCH_BYTES);
    const size_t advance = TILES_AT_ONCE * (block_bytes(format) + header_bytes(format) / BLOCKS_PER_HEADER);
    uint8_t table[16] = {0};
    if (FORMATS[format].level_bits) fill_table(format, table);

    for (int block = 0; block < blocks; block++, x += rows, at.block += block_bytes(format), ahead += advance) {
        if (header_bytes(format) && block % BLOCKS_PER_HEADER == 0) enter_header(format, &at, rows, products);
        UNROLLED for (size_t line = 0; line < advance; line += CACHE_LINE_BYTES)
            __builtin_prefetch((const void *)(ahead + line), 0, PREFETCH_TO_L2);
        for (cursor parts = at; parts.first_part < TILE_PARTS; parts.first_part += PARTS)
            add_block(format, parts, table, x, rows, products + parts.first_part * LANES);
    }
    if (has_integer_scales(format))
        UNROLLED for (int part = 0; part < PARTS; part++) scale_part(products, rows, part, at.units[part]);
}

INLINE void multiply_as(int format, const nucleo_matrix *matrix, int band, const activation_block *x, int rows,
                        float *products) {
    memset(products, 0, (size_t)rows * BAND_ROWS * sizeof *products);
    for (int tile = 0; tile < BAND_TILES; tile += TILES_AT_ONCE) {
        const int index = band * BAND_TILES + tile;
        /* Decoding has its own loop, in which the weights go straight from unpacking to the product. */
        if (rows == 1) add_tiles(format, matrix, index, x, 1, products + tile * TILE_ROWS);
        if (rows > 1) add_tiles(format, matrix, index, x, rows, products + tile * TILE_ROWS);
    }
}

/* Each format gets its own function, in which all that FORMATS says is a constant. */
#define EACH_FORMAT(DO) \
    DO(Q4_0) DO(Q4_1) DO(Q5_0) DO(Q5_1) DO(Q8_0) DO(Q8_BOUNDED) DO(Q2_K) DO(Q3_K) DO(Q4_K) DO(Q5_K) DO(Q6_K) \
    DO(IQ4_NL) DO(IQ4_XS) DO(MXFP4) DO(F16) DO(BF16) DO(F32)

#define DEFINE(name) \
    static void multiply_##name(const nucleo_matrix *matrix, int band, const activation_block *restrict x, \
                                int rows, float *restrict products) { \
        multiply_as(NUCLEO_##name, matrix, band, x, rows, products); \
    }
EACH_FORMAT(DEFINE)
#undef DEFINE

static void multiply(const nucleo_matrix *matrix, int band, const activation_block *x, int rows, float *products) {
#define ENTRY(name) [NUCLEO_##name] = multiply_##name,
    static multiplication *const by_format[NUCLEO_FORMATS] = {EACH_FORMAT(ENTRY)};
#undef ENTRY
    by_format[matrix->format](matrix, band, x, rows, products);
}
