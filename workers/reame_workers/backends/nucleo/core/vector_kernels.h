/* Builds a family's kernels, from the vector operations and the dot products included before. */
#include "vector_floats.h"
#include "vector_multiply.h"
#include "vector_quantize.h"

#include "vector_attention.h"

#define VECTOR_KERNELS(name) {name, quantize, multiply, store_band, swiglu, gelu, &vector_page_kernels}
