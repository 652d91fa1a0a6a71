/* Vectors of LANES 32-bit lanes, and the operations that are written alike for every CPU.
 *
 * A header for one instruction set defines LANES, includes this file, and adds the few operations
 * that need its own instructions. vector_kernels.h builds a family's kernels from those. */
#include <string.h>

#include "kernels.h"

/* Adding this leaves a float's nearest integer in its low bits. */
#define ROUNDER 0x1.8p23f

/* Multiplying a byte by this repeats it four times. */
#define EACH_BYTE 0x01010101u

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t bytes __attribute__((vector_size(4 * LANES))); /* Four in each lane. */
typedef uint8_t single_bytes __attribute__((vector_size(4 * LANES)));

INLINE floats load_floats(const float *from) {
    floats vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

INLINE void store_floats(float *to, floats vector) { memcpy(to, &vector, sizeof vector); }

/* Read as a type that nothing is written as, so that a store between two loads does not repeat them. */
INLINE bytes load_bytes(const uint8_t *from) {
    typedef uint64_t read_only __attribute__((vector_size(4 * LANES), aligned(1)));
    return (bytes)*(const read_only *)from;
}

/* Subtracting zero changes no value, where adding it would change -0. */
INLINE floats splat(float value) { return value - (floats){0}; }

INLINE floats to_floats(ints vector) { return __builtin_convertvector(vector, floats); }

/* Stops the compiler from rearranging what leads to this vector with what follows. It would, for one,
 * compute all of a block's products first, and spill them. Emulated vectors are not in registers. */
INLINE ints in_order(ints vector) {
#if defined(__aarch64__)
    __asm__("" : "+w"(vector));
#elif !defined(NUCLEO_EMULATE_X86)
    __asm__("" : "+v"(vector));
#endif
    return vector;
}
