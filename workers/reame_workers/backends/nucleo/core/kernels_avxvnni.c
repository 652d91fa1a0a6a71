/* The kernels for x86 with AVX2 and the 256-bit VNNI dot products. */
#include "vector_avx2.h"

INLINE ints add_four_products(ints sums, bytes weights, bytes activations) {
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)activations);
}

#include "dot_vnni.h"
#include "vector_kernels.h"

const kernel_family avxvnni_kernels = VECTOR_KERNELS("avxvnni");
