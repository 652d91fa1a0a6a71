/* The kernels for x86 with AVX2, FMA and F16C. */
#include <immintrin.h>

#define LANES 8
#include "vector.h"

/* These sizes make the matrix and attention kernels use all 16 registers. */
enum { TILES_AT_ONCE = 1, GROUP_ROWS = 4, ACCUMULATE_ROWS = 3, SIGNED_WEIGHT_SHIFT = 0 };

/* Small weights are summed in 16 bits, which halves the multiplications: 16 products of 15 and 127
 * just fit, or 8 of 31 and 127. */
INLINE bool sums_are_narrow(int bits) { return bits <= 5; }

INLINE int steps_per_sum(int bits) { return bits == 5 ? 4 : 8; }

INLINE __m256i add_pairs(__m256i shorts) { return _mm256_madd_epi16(shorts, _mm256_set1_epi16(1)); }

INLINE ints dot(int bits, ints sums, bytes weights, bytes activations) {
    __m256i w = (__m256i)weights, a = (__m256i)activations, total = (__m256i)sums;
    /* The instruction needs one unsigned operand, so move the weights' signs to the activations. */
    __m256i pairs = bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(a, w))
                              : _mm256_maddubs_epi16(w, a);
    total = sums_are_narrow(bits) ? _mm256_add_epi16(total, pairs)
                                  : _mm256_add_epi32(total, add_pairs(pairs));
    /* Without this barrier, the compiler computes all of a block's products first and spills
     * them. */
    __asm__("" : "+x"(total));
    return (ints)total;
}

INLINE ints widen(int bits, ints sums) {
    return sums_are_narrow(bits) ? (ints)add_pairs((__m256i)sums) : sums;
}

INLINE floats fused(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }

INLINE floats maximum(floats a, floats b) { return _mm256_max_ps(a, b); }

INLINE float largest_lane(floats x) {
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
}

INLINE float sum_lanes(floats x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE floats load_halves(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

INLINE void store_halves(void *to, floats x) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE floats load_int8s(const void *from) {
    return to_floats((ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)));
}

INLINE void store_low_bytes(void *to, ints x) {
    __m256i low = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

#include "vector_floats.h"
#include "vector_attention.h"
#include "vector_multiply.h"

const kernel_family avx2_kernels = {
    "avx2", GROUP_ROWS, quantize, quantize_hadamard, multiply, store_band,
    swiglu, gelu, &vector_page_kernels,
};
