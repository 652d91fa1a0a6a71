/* The kernels for 64-bit ARM with the dot product extension. */
#include "vector_neon.h"

#include "dot_lanes.h"

#define dot_span dot_by_lane
#include "vector_kernels.h"

const kernel_family neon_kernels = VECTOR_KERNELS("neon");
