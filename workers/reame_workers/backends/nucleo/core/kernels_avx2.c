/* The kernels for x86 with AVX2, FMA and F16C. */
#include "vector_avx2.h"

#include "dot_pairs.h"
#include "vector_kernels.h"

const kernel_family avx2_kernels = VECTOR_KERNELS("avx2");
