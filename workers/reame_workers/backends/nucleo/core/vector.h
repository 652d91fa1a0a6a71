/* Vectors of LANES 32-bit lanes, and the operations that are written alike for every CPU.
 *
 * A kernel family defines LANES, includes this file, and adds the few operations that need its own
 * instructions. It then includes vector_multiply.h and vector_floats.h, which use only those. */
#include <string.h>

#include "kernels.h"

/* Loop counts are constants after inlining, so unrolling turns the indexed arrays into
 * registers. */
#define UNROLLED _Pragma("GCC unroll 16")

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bytes __attribute__((vector_size(4 * LANES))); /* Four in each lane. */

INLINE floats load_floats(const float *from) {
    floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

INLINE void store_floats(float *to, floats vector) { memcpy(to, &vector, sizeof vector); }

INLINE bytes load_bytes(const uint8_t *from) {
    bytes vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

/* Subtracting zero changes no value, where adding it would change -0. */
INLINE floats splat(float value) { return value - (floats){0}; }

INLINE bytes splat_four_bytes(const int8_t *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return four + (bytes){0};
}

INLINE floats to_floats(ints vector) { return __builtin_convertvector(vector, floats); }
