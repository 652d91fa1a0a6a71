/* The kernels that work on floats. A family supplies conversions and reductions. */
#include "half.h"

enum { RUN_PARTS = NUCLEO_PAGE_TOKENS / LANES, BLOCK_PARTS = BLOCK_COLUMNS / LANES };

/* Adding this leaves a float's nearest integer in its low bits. */
#define ROUNDER 0x1.8p23f

INLINE floats clamp(floats x, float limit) {
    return -maximum(-maximum(x, splat(-limit)), splat(-limit));
}

INLINE void quantize_parts(const floats x[BLOCK_PARTS], activation_block *block) {
    floats magnitudes = {0}, half_sums[2] = {0};
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++)
        magnitudes = maximum(magnitudes, (floats)((ints)x[part] & INT32_MAX));
    float largest = largest_lane(magnitudes), inverse = largest > 1e-30f ? 127 / largest : 0;
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) {
        floats shifted = x[part] * inverse + ROUNDER;
        store_low_bytes(block->integers + part * LANES, (ints)shifted);
        half_sums[2 * part / BLOCK_PARTS] += shifted - ROUNDER;
    }
    float scale = largest / 127, first = sum_lanes(half_sums[0]), last = sum_lanes(half_sums[1]);
    block->scale = scale;
    block->correction = -8 * scale * (first + last);
    block->half_corrections[0] = -8 * scale * first;
    block->half_corrections[1] = -8 * scale * last;
}

static void quantize(const float *values, activation_block *block) {
    floats x[BLOCK_PARTS];
    UNROLLED for (int part = 0; part < BLOCK_PARTS; part++) x[part] = load_floats(values + part * LANES);
    quantize_parts(x, block);
}

/* Replaces each two lanes that are `distance` apart by their sum and their difference. */
INLINE floats butterfly(floats x, int distance) {
    floats partners = x, signs = x;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        partners[lane] = x[lane ^ distance];
        signs[lane] = lane & distance ? -1.0f : 1.0f;
    }
    return fused(x, signs, partners);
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

static void quantize_hadamard(const float *values, activation_block *block) {
    floats x[BLOCK_PARTS];
    load_hadamard(values, x);
    quantize_parts(x, block);
}

static void store_band(const float *products, int rows, const float *bias, bool adds, float *out, size_t stride) {
    for (int row = 0; row < rows; row++, products += BAND_ROWS, out += stride) {
        UNROLLED for (int at = 0; at < BAND_ROWS; at += LANES) {
            floats x = load_floats(products + at);
            if (bias) x += load_floats(bias + at);
            store_floats(out + at, adds ? x + load_floats(out + at) : x);
        }
    }
}

/* Computes exp(x) as 2^n * exp(r) with |r| <= ln(2)/2, where 7 terms of the series give float
 * precision. Very negative x gives exactly 0, so that no denormal slows later operations. */
INLINE floats exponential(floats x) {
    const float limit = 60;
    floats clamped = clamp(x, limit), shifted = fused(clamped, splat(1.44269504f), splat(ROUNDER));
    floats r = fused(shifted - ROUNDER, splat(-0.693147181f), clamped), series = splat(1.0f / 720);
    const float coefficients[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    UNROLLED for (int term = 0; term < 6; term++) series = fused(series, r, splat(coefficients[term]));
    return (floats)(((bytes)series + ((bytes)shifted << 23)) & (bytes)(x > -limit));
}

static void swiglu(float *gates, const float *values) {
    UNROLLED for (int at = 0; at < BAND_ROWS; at += LANES) {
        floats x = load_floats(gates + at);
        store_floats(gates + at, x * load_floats(values + at) / (1 + exponential(-x)));
    }
}

static void gelu(float *values) {
    UNROLLED for (int at = 0; at < BAND_ROWS; at += LANES) {
        floats x = load_floats(values + at);
        store_floats(values + at, x / (1 + exponential(x * fused(x * x, splat(GELU_CUBIC), splat(GELU_LINEAR)))));
    }
}
