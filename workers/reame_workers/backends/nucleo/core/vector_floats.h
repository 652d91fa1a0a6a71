/* The kernels that work on floats. A family supplies conversions and reductions. */
#include "half.h"

enum { RUN_PARTS = NUCLEO_PAGE_TOKENS / LANES };

INLINE floats clamp(floats x, float limit) {
    return -maximum(-maximum(x, splat(-limit)), splat(-limit));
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
