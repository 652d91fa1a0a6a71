/* The kernels that write and read KV pages. A family supplies ACCUMULATE_ROWS. */

/* A patch is the results that the registers hold at once: ACCUMULATE_ROWS whole runs of 32. Narrow
 * vectors do better with twice the rows and half a run, which converts each stored value half as often. */
enum { TALL_ROWS = RUN_PARTS >= 4 ? 2 * ACCUMULATE_ROWS : ACCUMULATE_ROWS };

typedef struct {
    int rows, first_lane, parts;
} patch;

typedef floats patch_sums[TALL_ROWS][RUN_PARTS];

/* sums[r][i] += the sum over k of factors[r][k] * lines[k][i], in the order of k. */
INLINE void accumulate(int type, patch area, const float *factors, int factor_stride, const uint8_t *lines,
                       const uint8_t *prefetch, int depth, patch_sums sums) {
    const int value_bytes = type == NUCLEO_KV_F16 ? 2 : 1;
    if (type != NUCLEO_KV_F16) __builtin_prefetch(prefetch + KV_TILE_VALUES);
    _Pragma("GCC unroll 2") for (ptrdiff_t k = 0; k < depth; k++) {
        __builtin_prefetch(prefetch + k * KV_TILE_SIDE * value_bytes);
        /* The shorter side is the inner one, since each of its operands stays in a register. */
        const bool tall = area.rows > area.parts;
        const int longer = tall ? area.rows : area.parts, shorter = tall ? area.parts : area.rows;
        UNROLLED for (int outer = 0; outer < longer; outer++) {
            UNROLLED for (int inner = 0; inner < shorter; inner++) {
                const int row = tall ? outer : inner, part = tall ? inner : outer;
                const uint8_t *from = lines + (k * KV_TILE_SIDE + area.first_lane + part * LANES) * value_bytes;
                const floats stored = type == NUCLEO_KV_F16 ? load_halves(from) : to_floats(load_signed_bytes(from));
                sums[row][part] = fused(splat(factors[row * factor_stride + k]), stored, sums[row][part]);
            }
        }
    }
}

INLINE floats position_scales(const uint8_t *tile, int position) {
    return load_halves(tile + KV_TILE_VALUES + 2 * position);
}

INLINE void score_patch(int type, patch area, const page_tiles *keys, const float *queries, float *scores) {
    /* Tiles of f16 have no scales between them, so they are read as one. */
    const int depth = type == NUCLEO_KV_F16 ? keys->head_size : KV_TILE_SIDE;
    size_t offset = 0;
    for (int at = 0; at < keys->head_size; at += depth, offset += kv_tile_bytes(type)) {
        const uint8_t *tile = keys->tiles + offset;
        patch_sums sums = {0};
        accumulate(type, area, queries + at, keys->head_size, tile, keys->prefetch + offset, depth, sums);
        UNROLLED for (int part = 0; part < area.parts; part++) {
            const int position = area.first_lane + part * LANES;
            const floats scales = type == NUCLEO_KV_F16 ? splat(1) : position_scales(tile, position);
            UNROLLED for (int row = 0; row < area.rows; row++) {
                float *out = scores + row * KV_TILE_SIDE + position;
                store_floats(out, at ? fused(sums[row][part], scales, load_floats(out)) : sums[row][part] * scales);
            }
        }
    }
}

/* This takes far fewer multiplications than scaling the tile's values would. */
INLINE void scale_weights(const uint8_t *tile, const float *weights, int rows, float *scaled) {
    UNROLLED for (int position = 0; position < KV_TILE_SIDE; position += LANES) {
        const floats scales = position_scales(tile, position);
        UNROLLED for (int row = 0; row < rows; row++) {
            const int at = row * KV_TILE_SIDE + position;
            store_floats(scaled + at, load_floats(weights + at) * scales);
        }
    }
}

/* `weights` already include the tile's scales. */
INLINE void sum_patch(int type, patch area, const page_tiles *values, size_t offset, const float *weights, float *out) {
    patch_sums sums;
    out += area.first_lane;
    UNROLLED for (int row = 0; row < area.rows; row++)
        UNROLLED for (int part = 0; part < area.parts; part++)
            sums[row][part] = load_floats(out + row * values->head_size + part * LANES);
    accumulate(type, area, weights, KV_TILE_SIDE, values->tiles + offset, values->prefetch + offset,
               values->positions, sums);
    UNROLLED for (int row = 0; row < area.rows; row++)
        UNROLLED for (int part = 0; part < area.parts; part++)
            store_floats(out + row * values->head_size + part * LANES, sums[row][part]);
}

INLINE patch first_patch(int rows) { return (patch){rows, 0, rows > ACCUMULATE_ROWS ? RUN_PARTS / 2 : RUN_PARTS}; }

INLINE void score_group(int type, int rows, const page_tiles *keys, const float *queries, float *scores) {
    for (patch area = first_patch(rows); area.first_lane < KV_TILE_SIDE; area.first_lane += area.parts * LANES)
        score_patch(type, area, keys, queries, scores);
}

INLINE void sum_group(int type, int rows, const page_tiles *values, const float *weights, float *out) {
    size_t offset = 0;
    for (int at = 0; at < values->head_size; at += KV_TILE_SIDE, offset += kv_tile_bytes(type)) {
        float scaled[TALL_ROWS * KV_TILE_SIDE];
        if (type != NUCLEO_KV_F16) scale_weights(values->tiles + offset, weights, rows, scaled);
        for (patch area = first_patch(rows); area.first_lane < KV_TILE_SIDE; area.first_lane += area.parts * LANES)
            sum_patch(type, area, values, offset, type == NUCLEO_KV_F16 ? weights : scaled, out + at);
    }
}

INLINE void read_group(bool keys, int type, int first, int rows, const page_tiles *page, const float *in, float *out) {
    if (keys) score_group(type, rows, page, in + first * page->head_size, out + first * KV_TILE_SIDE);
    if (!keys) sum_group(type, rows, page, in + first * KV_TILE_SIDE, out + first * page->head_size);
}

/* Takes as many rows at a time as the registers hold. `page` is a copy, which no store can alias. */
INLINE void read_in_groups(bool keys, int type, page_tiles page, const float *in, int rows, float *out) {
    int first = 0;
    for (; rows - first >= TALL_ROWS; first += TALL_ROWS) read_group(keys, type, first, TALL_ROWS, &page, in, out);
    UNROLLED for (int count = 4; count > 0; count--) {
        if (rows - first >= count) {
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
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) x[part] = load_floats(values + part * LANES);
    transform(x);
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) store_floats(values + part * LANES, x[part]);
}

static void add_tap(const float *taps, const uint16_t *halves, int count, float *sums) {
    for (int at = 0; at < count; at += LANES)
        store_floats(sums + at, fused(load_floats(taps + at), load_halves(halves + at), load_floats(sums + at)));
}

static const page_kernels vector_page_kernels = {
    score_keys, exponentiate, sum_values, to_halves, to_int8s, hadamard, add_tap,
};
