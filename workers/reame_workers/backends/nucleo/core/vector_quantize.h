/* Rounds blocks of activations to 8 bits, and adds what the family's dot products need. */

enum {
    BLOCK_PARTS = BLOCK_COLUMNS / LANES,
    /* A block is one long chain of dependent operations. So each stage takes several blocks in turn,
     * and the CPU overlaps them. */
    BLOCKS_AT_ONCE = 8,
};

/* Swaps each two lanes that are `distance` apart. */
INLINE floats partners(floats x, int distance) {
    floats swapped = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) swapped[lane] = x[lane ^ distance];
    return swapped;
}

/* Replaces each two lanes that are `distance` apart by their sum and their difference. */
INLINE floats butterfly(floats x, int distance) {
    floats signs = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) signs[lane] = lane & distance ? -1.0f : 1.0f;
    return fused(x, signs, partners(x, distance));
}

/* Replaces 32 values by their Walsh-Hadamard transform. */
INLINE void transform(floats x[BLOCK_PARTS]) {
    UNROLLED for (int level = 0; level < __builtin_ctz(LANES); level++)
        UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) x[part] = butterfly(x[part], 1 << level);
    UNROLLED for (int level = 0; level < __builtin_ctz(BLOCK_PARTS); level++) {
        UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
            if (part & 1 << level) continue;
            const floats low = x[part], high = x[part | 1 << level];
            x[part] = low + high;
            x[part | 1 << level] = low - high;
        }
    }
}

INLINE floats magnitudes(floats x) { return (floats)((ints)x & INT32_MAX); }

/* Lane 0 receives the sum of lanes 4s and 4s + 1, and lane 2 that of the others. */
INLINE floats sum_by_pair(floats x) {
    UNROLLED for (int distance = LANES / 2; distance >= STEP_COLUMNS; distance /= 2) x += partners(x, distance);
    return x + partners(x, 1);
}

/* The largest lane is the magnitude that is rounded to 127. */
INLINE floats peaks_of(const floats x[BLOCK_PARTS]) {
    floats peaks = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) peaks = maximum(peaks, magnitudes(x[part]));
    return peaks;
}

/* The square of that, within the limits that dot_pairs.h has for NUCLEO_Q8_BOUNDED. */
INLINE floats bounded_squares_of(const floats x[BLOCK_PARTS]) {
    floats pairs[BLOCK_PARTS], squares = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        pairs[part] = x[part] + partners(x[part], 1);
        squares = fused(x[part], x[part], squares);
    }
    /* Rounding 16 values can add 2 to their norm. */
    const float per_norm = 127.0f / (BOUNDED_NORM - 2);
    const floats peaks = maximum(peaks_of(x), peaks_of(pairs));
    return maximum(peaks * peaks, sum_by_pair(squares) * (per_norm * per_norm));
}

/* Writes the integers, and returns the sums by pair of each half of them. */
INLINE void round_block(const floats x[BLOCK_PARTS], float inverse, activation_block *block, floats sums[2]) {
    floats halves[2] = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        const floats shifted = x[part] * inverse + ROUNDER;
        store_low_bytes(block->integers + part * LANES, (ints)shifted);
        halves[2 * part / BLOCK_PARTS] += shifted - ROUNDER;
    }
    UNROLLED for (int half = 0; half < 2; half++) sums[half] = sum_by_pair(halves[half]);
}

/* What cancels `zero` in a dot product with the integers that have these sums by pair. */
INLINE int32_t start_of(floats sums, int zero) {
    const int32_t even = (int32_t)sums[0] * -zero, odd = (int32_t)sums[2] * -zero;
    if (SUMS_PAIRS) return (int32_t)((uint16_t)even | (uint32_t)odd << 16);
    return ((ints)splat(ROUNDER))[0] + even + odd;
}

/* NUCLEO_Q8_BOUNDED has one span, so its blocks need nothing for their halves. */
INLINE void describe_block(float largest, const floats sums[2], bool is_encoders, activation_block *block) {
    /* Without its last two bits, the scale times ROUNDER is exact. */
    const float scale = ((floats)((ints)splat(largest / 127) & ~3))[0];
    const floats spans[] = {sums[0] + sums[1], sums[0], sums[1]};
    const int count = is_encoders ? 1 : 3;
    UNROLLED for (int index = 0; index < count; index++) {
        const int zero = !SUMS_PAIRS || is_encoders ? 128 : index ? 32 : 16;
        block->sums[index] = scale * (spans[index][0] + spans[index][2]);
        block->starts[index] = start_of(spans[index], zero);
    }
    block->scale = scale;
    block->offset = SUMS_PAIRS ? -8 * block->sums[0] : -ROUNDER * scale;
}

INLINE void quantize_some(const float *values, size_t stride, int count, const float *smoothing, bool is_encoders,
                          activation_block *blocks) {
    const bool bounded = SUMS_PAIRS && is_encoders;
    floats x[BLOCKS_AT_ONCE][BLOCK_PARTS], peaks[BLOCKS_AT_ONCE], sums[BLOCKS_AT_ONCE][2];
    float largest[BLOCKS_AT_ONCE], inverses[BLOCKS_AT_ONCE];
    for (int i = 0; i < count; i++) {
        UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
            x[i][part] = load_floats(values + (size_t)i * stride + part * LANES);
            if (is_encoders) x[i][part] *= load_floats(smoothing + part * LANES);
        }
        if (is_encoders) transform(x[i]);
    }
    for (int i = 0; i < count; i++) peaks[i] = bounded ? bounded_squares_of(x[i]) : peaks_of(x[i]);
    for (int i = 0; i < count; i++) {
        largest[i] = bounded ? __builtin_sqrtf(largest_lane(peaks[i])) : largest_lane(peaks[i]);
        inverses[i] = largest[i] > 1e-30f ? 127 / largest[i] : 0;
    }
    for (int i = 0; i < count; i++) round_block(x[i], inverses[i], blocks + i, sums[i]);
    for (int i = 0; i < count; i++) describe_block(largest[i], sums[i], is_encoders, blocks + i);
}

static void quantize(const float *values, size_t stride, int rows, const float *smoothing, activation_block *blocks) {
    for (int row = 0; row < rows; row += BLOCKS_AT_ONCE) {
        const float *first = values + (size_t)row * stride;
        const int count = rows - row < BLOCKS_AT_ONCE ? rows - row : BLOCKS_AT_ONCE;
        if (smoothing) {
            quantize_some(first, stride, count, smoothing, true, blocks + row);
        } else {
            quantize_some(first, stride, count, NULL, false, blocks + row);
        }
    }
}
