/* The AVX-512 and VNNI instructions that nucleo uses, as Intel's reference defines them. */
#pragma GCC system_header

#include <immintrin.h>
#include <math.h>
#include <stdint.h>

#define EMULATED static __attribute__((noinline, unused))
#define EACH(count) for (int i = 0; i < count; i++)

typedef float emulated_floats __attribute__((vector_size(64)));
typedef int32_t emulated_ints __attribute__((vector_size(64)));
typedef uint8_t emulated_bytes __attribute__((vector_size(64)));
typedef int8_t emulated_int8s __attribute__((vector_size(16)));
typedef uint16_t emulated_halves __attribute__((vector_size(32)));

/* Widens each lane's even bytes and its odd bytes to 16 bits, so that no product saturates. */
EMULATED __m256i emulated_dpbusd_256(__m256i sums, __m256i a, __m256i b) {
    __m256i even = _mm256_madd_epi16(a & _mm256_set1_epi16(255), _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
    return _mm256_add_epi32(sums, _mm256_add_epi32(even, odd));
}

/* These instructions do to each half what their 256-bit forms do. */
typedef union {
    __m512i whole;
    __m256i halves[2];
} emulated_pair;

#define BY_HALVES(name, operation) \
    EMULATED __m512i name(__m512i left, __m512i right) { \
        emulated_pair a = {left}, b = {right}; \
        EACH(2) a.halves[i] = operation(a.halves[i], b.halves[i]); \
        return a.whole; \
    }
BY_HALVES(emulated_maddubs, _mm256_maddubs_epi16)
BY_HALVES(emulated_madd, _mm256_madd_epi16)
BY_HALVES(emulated_sign, _mm256_sign_epi8)
BY_HALVES(emulated_shuffle, _mm256_shuffle_epi8)

EMULATED __m512i emulated_dpbusd(__m512i start, __m512i left, __m512i right) {
    emulated_pair sums = {start}, a = {left}, b = {right};
    EACH(2) sums.halves[i] = emulated_dpbusd_256(sums.halves[i], a.halves[i], b.halves[i]);
    return sums.whole;
}

EMULATED __mmask64 emulated_movepi8_mask(__m512i bytes) {
    const emulated_pair a = {bytes};
    return (uint32_t)_mm256_movemask_epi8(a.halves[0]) | (uint64_t)_mm256_movemask_epi8(a.halves[1]) << 32;
}

EMULATED __m512i emulated_mask_sub(__m512i others, __mmask64 mask, __m512i a, __m512i b) {
    emulated_bytes out = (emulated_bytes)others, differences = (emulated_bytes)a - (emulated_bytes)b;
    EACH(64) out[i] = mask >> i & 1 ? differences[i] : out[i];
    return (__m512i)out;
}

EMULATED __m512i emulated_broadcast(__m128i quarter) {
    __m256i half = _mm256_broadcastsi128_si256(quarter);
    return (emulated_pair){.halves = {half, half}}.whole;
}

EMULATED emulated_floats emulated_fmadd(emulated_floats a, emulated_floats b, emulated_floats c) {
    EACH(16) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

EMULATED emulated_floats emulated_max(emulated_floats a, emulated_floats b) {
    EACH(16) b[i] = a[i] > b[i] ? a[i] : b[i];
    return b;
}

EMULATED float emulated_reduce_max(emulated_floats a) {
    EACH(16) a[0] = a[i] > a[0] ? a[i] : a[0];
    return a[0];
}

/* Adds the upper half to the lower until one lane is left, as compilers expand the real one. */
EMULATED float emulated_reduce_add(emulated_floats a) {
    for (int half = 8; half; half /= 2) EACH(half) a[i] += a[half + i];
    return a[0];
}

EMULATED emulated_floats emulated_from_halves(__m256i halves) {
    emulated_floats out = {0};
    EACH(16) out[i] = _cvtsh_ss(((emulated_halves)halves)[i]);
    return out;
}

EMULATED __m256i emulated_to_halves(emulated_floats a) {
    emulated_halves out = {0};
    EACH(16) out[i] = _cvtss_sh(a[i], _MM_FROUND_TO_NEAREST_INT);
    return (__m256i)out;
}

#undef _mm512_cvtps_ph
#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 emulated_dpbusd_256
#define _mm512_dpbusd_epi32 emulated_dpbusd
#define _mm512_maddubs_epi16 emulated_maddubs
#define _mm512_abs_epi8(a) emulated_sign(a, a)
#define _mm512_movepi8_mask emulated_movepi8_mask
#define _mm512_mask_sub_epi8 emulated_mask_sub
#define _mm512_madd_epi16 emulated_madd
#define _mm512_shuffle_epi8 emulated_shuffle
#define _mm512_broadcast_i32x4 emulated_broadcast
#define _mm512_cvtepu16_epi32(a) __builtin_convertvector((emulated_halves)(a), emulated_ints)
#define _mm512_fmadd_ps emulated_fmadd
#define _mm512_max_ps emulated_max
#define _mm512_reduce_max_ps emulated_reduce_max
#define _mm512_reduce_add_ps emulated_reduce_add
#define _mm512_cvtph_ps emulated_from_halves
#define _mm512_cvtps_ph(a, rounding) emulated_to_halves(a)
#define _mm512_cvtepi8_epi32(a) __builtin_convertvector((emulated_int8s)(a), emulated_ints)
#define _mm512_cvtepi32_epi8(a) (__m128i) __builtin_convertvector((emulated_ints)(a), emulated_int8s)
