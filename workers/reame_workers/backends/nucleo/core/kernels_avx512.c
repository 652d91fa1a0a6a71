/* The kernels for x86 with AVX-512 and its VNNI dot products. */
#include "vector_avx512.h"

INLINE ints add_four_products(ints sums, bytes weights, bytes activations) {
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)activations);
}

#include "dot_vnni.h"
#include "vector_kernels.h"

const kernel_family avx512_kernels = VECTOR_KERNELS("avx512");
