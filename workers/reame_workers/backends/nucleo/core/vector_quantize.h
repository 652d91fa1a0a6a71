/* Rounds a block of activations to 8 bits, within the limits that a family's dot products need. */

enum { BLOCK_PARTS = BLOCK_COLUMNS / LANES };

/* Swaps each two lanes that are `distance` apart. */
INLINE floats partners(floats x, int distance) {
    floats swapped = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) swapped[lane] = x[lane ^ distance];
    return swapped;
}

INLINE floats magnitudes(floats x) { return (floats)((ints)x & INT32_MAX); }

/* Lane 0 receives the sum of lanes 4s and 4s + 1, and lane 2 that of the others. */
INLINE floats sum_by_pair(floats x) {
    UNROLLED for (int distance = LANES / 2; distance >= STEP_COLUMNS; distance /= 2) x += partners(x, distance);
    return x + partners(x, 1);
}

/* The magnitude that is rounded to 127. */
INLINE float full_scale(const floats x[BLOCK_PARTS], bool bounded) {
    floats peaks = {0}, squares = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        peaks = maximum(peaks, magnitudes(x[part]));
        if (bounded) peaks = maximum(peaks, magnitudes(x[part] + partners(x[part], 1)));
        squares = fused(x[part], x[part], squares);
    }
    if (!bounded) return largest_lane(peaks);
    /* Rounding 16 values can add 2 to their norm. */
    const float per_norm = 127.0f / (BOUNDED_NORM - 2);
    return __builtin_sqrtf(largest_lane(maximum(peaks * peaks, sum_by_pair(squares) * (per_norm * per_norm))));
}

/* What cancels `zero` in a dot product with the integers that `sum_by_pair` gave these sums of. */
INLINE int32_t start_of(floats sums, int zero) {
    const int32_t even = (int32_t)sums[0] * -zero, odd = (int32_t)sums[2] * -zero;
    if (SUMS_PAIRS) return (int32_t)((uint16_t)even | (uint32_t)odd << 16);
    return ((ints)splat(ROUNDER))[0] + even + odd;
}

/* With `bounded`, the integers keep to the limits that dot_pairs.h has for NUCLEO_Q8_BOUNDED. */
INLINE void quantize_parts(const floats x[BLOCK_PARTS], bool bounded, activation_block *block) {
    const float largest = full_scale(x, bounded), inverse = largest > 1e-30f ? 127 / largest : 0;
    floats halves[2] = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        const floats shifted = x[part] * inverse + ROUNDER;
        store_low_bytes(block->integers + part * LANES, (ints)shifted);
        halves[2 * part / BLOCK_PARTS] += shifted - ROUNDER;
    }

    /* Without its last two bits, the scale times ROUNDER is exact. */
    const float scale = ((floats)((ints)splat(largest / 127) & ~3))[0];
    const floats first = sum_by_pair(halves[0]), last = sum_by_pair(halves[1]), spans[] = {first + last, first, last};
    UNROLLED for (int index = 0; index < 3; index++) {
        const int zero = !SUMS_PAIRS || bounded ? 128 : index ? 32 : 16;
        block->sums[index] = scale * (spans[index][0] + spans[index][2]);
        block->starts[index] = start_of(spans[index], zero);
    }
    block->scale = scale;
    block->offset = SUMS_PAIRS ? -8 * block->sums[0] : -ROUNDER * scale;
}

static void quantize(const float *values, activation_block *block) {
    floats x[BLOCK_PARTS];
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) x[part] = load_floats(values + part * LANES);
    quantize_parts(x, false, block);
}

/* Replaces each two lanes that are `distance` apart by their sum and their difference. */
INLINE floats butterfly(floats x, int distance) {
    floats signs = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) signs[lane] = lane & distance ? -1.0f : 1.0f;
    return fused(x, signs, partners(x, distance));
}

/* Loads the Walsh-Hadamard transform of 32 values. */
INLINE void load_hadamard(const float *values, floats x[BLOCK_PARTS]) {
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        x[part] = load_floats(values + part * LANES);
        UNROLLED for (int level = 0; level < __builtin_ctz(LANES); level++) x[part] = butterfly(x[part], 1 << level);
    }
    UNROLLED for (int level = 0; level < __builtin_ctz(BLOCK_PARTS); level++) {
        UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
            if (part & 1 << level) continue;
            const floats low = x[part], high = x[part | 1 << level];
            x[part] = low + high;
            x[part | 1 << level] = low - high;
        }
    }
}

static void quantize_hadamard(const float *values, const float *factors, activation_block *block) {
    float smoothed[BLOCK_COLUMNS];
    UNROLLED for (int at = 0; at < BLOCK_COLUMNS; at += LANES)
        store_floats(smoothed + at, load_floats(values + at) * load_floats(factors + at));
    floats x[BLOCK_PARTS];
    load_hadamard(smoothed, x);
    quantize_parts(x, SUMS_PAIRS, block);
}
