/* The kernels for x86 with AVX-512 and its VNNI dot products. */
#ifdef NUCLEO_EMULATE_AVX512 /* So that the tests can run them on any CPU with AVX2. */
#include "emulated_avx512.h"
#else
#include <immintrin.h>
#endif

#define LANES 16
#include "vector.h"

enum { TILES_AT_ONCE = 2, GROUP_ROWS = 8, ACCUMULATE_ROWS = 8, SIGNED_WEIGHT_SHIFT = 128 };

INLINE int steps_per_sum(int bits) {
    (void)bits;
    return BLOCK_STEPS;
}

INLINE ints dot(int bits, ints sums, bytes weights, bytes activations) {
    if (bits == 8) weights ^= 0x80808080;
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)activations);
}

INLINE ints widen(int bits, ints sums) {
    (void)bits;
    return sums;
}

INLINE floats fused(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }

INLINE floats maximum(floats a, floats b) { return _mm512_max_ps(a, b); }

INLINE float largest_lane(floats x) { return _mm512_reduce_max_ps(x); }

INLINE float sum_lanes(floats x) { return _mm512_reduce_add_ps(x); }

INLINE floats load_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }

INLINE void store_halves(void *to, floats x) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
}

INLINE floats load_int8s(const void *from) {
    return to_floats((ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
}

INLINE void store_low_bytes(void *to, ints x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}

#include "vector_floats.h"
#include "vector_attention.h"
#include "vector_multiply.h"

const kernel_family avx512_kernels = {
    "avx512", GROUP_ROWS, quantize, quantize_hadamard, multiply, store_band,
    swiglu, gelu, &vector_page_kernels,
};
