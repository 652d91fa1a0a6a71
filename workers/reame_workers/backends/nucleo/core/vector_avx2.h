/* The operations on vectors of 256 bits, for x86 with AVX2, FMA and F16C. */
#include <immintrin.h>

#define LANES 8
#include "vector.h"

/* These sizes make the matrix and attention kernels use all 16 registers. */
enum { REGISTERS = 16, GROUP_ROWS = 4, ACCUMULATE_ROWS = 3 };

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

INLINE ints load_signed_bytes(const void *from) { return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)); }

INLINE ints load_shorts(const void *from) { return (ints)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)); }

INLINE void store_low_bytes(void *to, ints x) {
    __m256i low = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));
    _mm_storel_epi64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

/* As a float, because Zen's broadcast of an integer takes an arithmetic unit and this one does not. */
INLINE bytes splat_four_bytes(const void *from) {
    bytes vector;
    __asm__("vbroadcastss %1, %0" : "=x"(vector) : "m"(*(const char(*)[4])from));
    return vector;
}

INLINE bytes look_up(const uint8_t table[16], bytes indices) {
    __m256i both = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (bytes)_mm256_shuffle_epi8(both, (__m256i)indices);
}

INLINE bytes byte_magnitudes(bytes x) { return (bytes)_mm256_abs_epi8((__m256i)x); }

INLINE bytes times_signs(bytes x, bytes signs) { return (bytes)_mm256_sign_epi8((__m256i)x, (__m256i)signs); }

INLINE ints multiply_byte_pairs(bytes unsigned_bytes, bytes signed_bytes) {
    return (ints)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

INLINE ints multiply_short_pairs(ints shorts, ints factors) {
    return (ints)_mm256_madd_epi16((__m256i)shorts, (__m256i)factors);
}
