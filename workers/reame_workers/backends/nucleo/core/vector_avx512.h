/* The operations on vectors of 512 bits, for x86 with AVX-512 F and BW. */
#include <immintrin.h>

#define LANES 16
#include "vector.h"

enum { REGISTERS = 32, GROUP_ROWS = 4, ACCUMULATE_ROWS = 8 };

INLINE floats fused(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }

INLINE floats maximum(floats a, floats b) { return _mm512_max_ps(a, b); }

INLINE float largest_lane(floats x) { return _mm512_reduce_max_ps(x); }

INLINE float sum_lanes(floats x) { return _mm512_reduce_add_ps(x); }

INLINE floats load_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }

INLINE void store_halves(void *to, floats x) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC));
}

INLINE ints load_signed_bytes(const void *from) { return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from)); }

INLINE ints load_shorts(const void *from) { return (ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)); }

INLINE void store_low_bytes(void *to, ints x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE bytes splat_four_bytes(const void *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return four + (bytes){0};
}

INLINE bytes look_up(const uint8_t table[16], bytes indices) {
    __m512i all = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (bytes)_mm512_shuffle_epi8(all, (__m512i)indices);
}

INLINE bytes byte_magnitudes(bytes x) { return (bytes)_mm512_abs_epi8((__m512i)x); }

INLINE bytes times_signs(bytes x, bytes signs) {
    const __mmask64 negative = _mm512_movepi8_mask((__m512i)signs);
    return (bytes)_mm512_mask_sub_epi8((__m512i)x, negative, (__m512i){0}, (__m512i)x);
}

INLINE ints multiply_byte_pairs(bytes unsigned_bytes, bytes signed_bytes) {
    return (ints)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

INLINE ints multiply_short_pairs(ints shorts, ints factors) {
    return (ints)_mm512_madd_epi16((__m512i)shorts, (__m512i)factors);
}
