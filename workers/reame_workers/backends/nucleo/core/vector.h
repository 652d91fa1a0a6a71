/* Vectors of LANES 32-bit lanes, and what every CPU does with them alike.
 *
 * A family of kernels defines LANES, includes this, adds the few operations that need its own
 * instructions, and includes vector_multiply.h and vector_floats.h, which are written in these terms.
 */
#include <string.h>

#include "kernels.h"

/* The counts are known when these are inlined, and the arrays that they index become registers. */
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
