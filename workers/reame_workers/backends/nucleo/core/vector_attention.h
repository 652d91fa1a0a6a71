/* The kernels that write and read KV pages. A family supplies ACCUMULATE_ROWS, and includes
 * vector_floats.h first. */

typedef floats run_sums[ACCUMULATE_ROWS][RUN_PARTS];

/* sums[r][0..31] += the sum over k of factors[r][k] * lines[k][0..31], in the order of k. */
INLINE void accumulate(int type, int rows, const float *factors, int factor_stride, const uint8_t *lines,
                       const uint8_t *prefetch, int depth, run_sums sums) {
    const int value_bytes = type == NUCLEO_KV_F16 ? 2 : 1;
    _Pragma("GCC unroll 2") for (ptrdiff_t k = 0; k < depth; k++) {
        __builtin_prefetch(prefetch + k * KV_TILE_SIDE * value_bytes);
        UNROLLED for (int part = 0; part < RUN_PARTS; part++) {
            const uint8_t *from = lines + (k * KV_TILE_SIDE + part * LANES) * value_bytes;
            const floats stored = type == NUCLEO_KV_F16 ? load_halves(from) : load_int8s(from);
            UNROLLED for (int row = 0; row < rows; row++)
                sums[row][part] = fused(splat(factors[row * factor_stride + k]), stored, sums[row][part]);
        }
    }
}

INLINE floats position_scales(const uint8_t *tile, int part) {
    return load_halves(tile + KV_TILE_VALUES + 2 * part * LANES);
}

INLINE void score_group(int type, int rows, const page_tiles *keys, const float *queries, float *scores) {
    /* Tiles of f16 have no scales between them, so they are read as one. */
    const int depth = type == NUCLEO_KV_F16 ? keys->head_size : KV_TILE_SIDE;
    size_t offset = 0;
    for (int at = 0; at < keys->head_size; at += depth, offset += kv_tile_bytes(type)) {
        run_sums sums = {0};
        accumulate(type, rows, queries + at, keys->head_size, keys->tiles + offset, keys->prefetch + offset, depth, sums);
        if (type != NUCLEO_KV_F16) __builtin_prefetch(keys->prefetch + offset + KV_TILE_VALUES);
        UNROLLED for (int part = 0; part < RUN_PARTS; part++) {
            UNROLLED for (int row = 0; row < rows; row++) {
                float *out = scores + row * KV_TILE_SIDE + part * LANES;
                floats score = sums[row][part];
                if (type != NUCLEO_KV_F16)
                    score = fused(score, position_scales(keys->tiles + offset, part), at ? load_floats(out) : splat(0));
                store_floats(out, score);
            }
        }
    }
}

INLINE void sum_group(int type, int rows, const page_tiles *values, const float *weights, float *out) {
    const int size = values->head_size;
    size_t offset = 0;
    for (int at = 0; at < size; at += KV_TILE_SIDE, offset += kv_tile_bytes(type)) {
        const uint8_t *tile = values->tiles + offset;
        /* Scaling the weights takes a 32nd of the multiplications that scaling the values would. */
        float scaled[ACCUMULATE_ROWS * KV_TILE_SIDE];
        run_sums sums;
        UNROLLED for (int part = 0; part < RUN_PARTS; part++) {
            UNROLLED for (int row = 0; row < rows; row++) {
                const int lane = row * KV_TILE_SIDE + part * LANES;
                if (type != NUCLEO_KV_F16)
                    store_floats(scaled + lane, load_floats(weights + lane) * position_scales(tile, part));
                sums[row][part] = load_floats(out + row * size + at + part * LANES);
            }
        }
        if (type != NUCLEO_KV_F16) __builtin_prefetch(values->prefetch + offset + KV_TILE_VALUES);
        accumulate(type, rows, type == NUCLEO_KV_F16 ? weights : scaled, KV_TILE_SIDE, tile,
                   values->prefetch + offset, values->positions, sums);
        UNROLLED for (int part = 0; part < RUN_PARTS; part++)
            UNROLLED for (int row = 0; row < rows; row++)
                store_floats(out + row * size + at + part * LANES, sums[row][part]);
    }
}

INLINE void read_group(bool keys, int type, int first, int rows, const page_tiles *page, const float *in, float *out) {
    if (keys) score_group(type, rows, page, in + first * page->head_size, out + first * KV_TILE_SIDE);
    if (!keys) sum_group(type, rows, page, in + first * KV_TILE_SIDE, out + first * page->head_size);
}

/* Takes as many rows at a time as the registers hold. `page` is a copy, which no store can alias. */
INLINE void read_in_groups(bool keys, int type, page_tiles page, const float *in, int rows, float *out) {
    int first = 0;
    for (; rows - first >= ACCUMULATE_ROWS; first += ACCUMULATE_ROWS)
        read_group(keys, type, first, ACCUMULATE_ROWS, &page, in, out);
    UNROLLED for (int count = 4; count > 0; count /= 2) {
        if (count < ACCUMULATE_ROWS && rows - first >= count) {
            read_group(keys, type, first, count, &page, in, out);
            first += count;
        }
    }
}

static void score_keys(const page_tiles *keys, const float *queries, int rows, float *scores) {
    if (keys->type == NUCLEO_KV_F16) read_in_groups(true, NUCLEO_KV_F16, *keys, queries, rows, scores);
    if (keys->type == NUCLEO_KV_Q8_0) read_in_groups(true, NUCLEO_KV_Q8_0, *keys, queries, rows, scores);
}

static void sum_values(const page_tiles *values, const float *weights, int rows, float *sums) {
    if (values->type == NUCLEO_KV_F16) read_in_groups(false, NUCLEO_KV_F16, *values, weights, rows, sums);
    if (values->type == NUCLEO_KV_Q8_0) read_in_groups(false, NUCLEO_KV_Q8_0, *values, weights, rows, sums);
}

static float exponentiate(float *scores, size_t run_stride, int runs) {
    floats peaks[RUN_PARTS], totals = {0};
    UNROLLED for (int part = 0; part < RUN_PARTS; part++) peaks[part] = load_floats(scores + part * LANES);
    for (size_t run = 1; run < (size_t)runs; run++)
        UNROLLED for (int part = 0; part < RUN_PARTS; part++)
            peaks[part] = maximum(peaks[part], load_floats(scores + run * run_stride + part * LANES));
    UNROLLED for (int part = 1; part < RUN_PARTS; part++) peaks[0] = maximum(peaks[0], peaks[part]);
    const float peak = largest_lane(peaks[0]);
    for (size_t run = 0; run < (size_t)runs; run++) {
        UNROLLED for (int part = 0; part < RUN_PARTS; part++) {
            float *at = scores + run * run_stride + part * LANES;
            floats weights = exponential(load_floats(at) - peak);
            store_floats(at, weights);
            totals += weights;
        }
    }
    return sum_lanes(totals);
}

static void to_halves(const float *values, uint16_t *halves, int count) {
    for (int at = 0; at < count; at += LANES)
        store_halves(halves + at, clamp(load_floats(values + at), LARGEST_HALF));
}

static uint16_t to_int8s(const float *values, int8_t *integers) {
    floats x[RUN_PARTS], magnitudes = {0};
    UNROLLED for (int part = 0; part < RUN_PARTS; part++) {
        x[part] = clamp(load_floats(values + part * LANES), 127 * LARGEST_HALF);
        magnitudes = maximum(magnitudes, (floats)((ints)x[part] & INT32_MAX));
    }
    uint16_t halves[LANES];
    store_halves(halves, splat(largest_lane(magnitudes) / 127));
    const float scale = load_halves(halves)[0], inverse = scale > 0 ? 1 / scale : 0;
    UNROLLED for (int part = 0; part < RUN_PARTS; part++)
        store_low_bytes(integers + part * LANES, (ints)(clamp(x[part] * inverse, 127) + ROUNDER));
    return halves[0];
}

static void hadamard(float *values) {
    floats x[BLOCK_PARTS];
    load_hadamard(values, x);
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) store_floats(values + part * LANES, x[part]);
}

static void add_tap(const float *taps, const uint16_t *halves, int count, float *sums) {
    for (int at = 0; at < count; at += LANES)
        store_floats(sums + at, fused(load_floats(taps + at), load_halves(halves + at), load_floats(sums + at)));
}

static const page_kernels vector_page_kernels = {
    score_keys, exponentiate, sum_values, to_halves, to_int8s, hadamard, add_tap,
};
