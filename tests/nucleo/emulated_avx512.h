/* The AVX-512 instructions that nucleo uses, lane by lane, as Intel's reference defines them. */
#include <immintrin.h>
#include <math.h>
#include <stdint.h>

#define EMULATED static __attribute__((noinline, unused))
#define EACH(count) for (int i = 0; i < count; i++)

typedef float emulated_floats __attribute__((vector_size(64)));
typedef int32_t emulated_ints __attribute__((vector_size(64)));
typedef uint8_t emulated_unsigned __attribute__((vector_size(64)));
typedef int8_t emulated_signed __attribute__((vector_size(64)));
typedef int8_t emulated_int8s __attribute__((vector_size(16)));
typedef uint16_t emulated_halves __attribute__((vector_size(32)));

EMULATED __m512i emulated_dpbusd(__m512i sums, __m512i a, __m512i b) {
    emulated_ints out = (emulated_ints)sums;
    emulated_unsigned left = (emulated_unsigned)a;
    emulated_signed right = (emulated_signed)b;
    EACH(64) out[i / 4] += left[i] * right[i];
    return (__m512i)out;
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
#define _mm512_dpbusd_epi32 emulated_dpbusd
#define _mm512_fmadd_ps emulated_fmadd
#define _mm512_max_ps emulated_max
#define _mm512_reduce_max_ps emulated_reduce_max
#define _mm512_reduce_add_ps emulated_reduce_add
#define _mm512_cvtph_ps emulated_from_halves
#define _mm512_cvtps_ph(a, rounding) emulated_to_halves(a)
#define _mm512_cvtepi8_epi32(a) __builtin_convertvector((emulated_int8s)(a), emulated_ints)
#define _mm512_cvtepi32_epi8(a) (__m128i) __builtin_convertvector((emulated_ints)(a), emulated_int8s)
