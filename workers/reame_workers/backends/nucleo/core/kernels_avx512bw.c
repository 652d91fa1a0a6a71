/* The kernels for x86 with AVX-512 and without VNNI. */
#include "vector_avx512.h"

#include "dot_pairs.h"
#include "vector_kernels.h"

const kernel_family avx512bw_kernels = VECTOR_KERNELS("avx512bw");
