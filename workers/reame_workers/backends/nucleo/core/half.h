/* f16 conversions in plain C. Infinities and NaNs become finite, because attention multiplies
 * masked values by zero and the result must be zero. */
#ifndef NUCLEO_HALF_H
#define NUCLEO_HALF_H

#include <math.h>
#include <stdint.h>

#define LARGEST_HALF 65504.0f

static inline float half_to_float(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? (float)(1024 + fraction) * (float)(1u << (exponent - 1))
                          : (float)fraction;
    return (bits >> 15 ? -size : size) * 0x1p-24f;
}

static inline uint16_t float_to_half(float value) {
    float size = fminf(fabsf(value), LARGEST_HALF);
    int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    /* The mantissa's leading 1, and any carry from rounding, are added into the exponent field. */
    long bits = ((long)(exponent + 14) << 10) + lrintf(ldexpf(size, 10 - exponent));
    return (uint16_t)(bits | (value < 0 ? 0x8000 : 0));
}

#endif
