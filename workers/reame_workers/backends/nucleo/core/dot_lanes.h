/* Dot products on ARM. `sdot` takes one step's activations from any lane of a vector, so two loads
 * bring a row's whole block. The weights stay in 16 registers while every row passes them. */

enum { SUMS_PAIRS = false, SIGNED_WEIGHTS = true };
#include "vector_unpack.h"

enum { STEPS_PER_VECTOR = 4 };

/* The lane is part of the instruction, so it must be a literal. */
INLINE floats add_lane_products(floats sums, bytes weights, int8x16_t activations, int lane) {
    switch (lane) {
    case 0: return (floats)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, activations, 0);
    case 1: return (floats)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, activations, 1);
    case 2: return (floats)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, activations, 2);
    default: return (floats)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, activations, 3);
    }
}

INLINE void dot_by_lane(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    const int steps = span_steps(block.format), first = span * steps;
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++) dots[row][part] = splat(ROUNDER);

    UNROLLED for (int step = first; step < first + steps; step++) {
        const int lane = step % STEPS_PER_VECTOR;
        UNROLLED for (int part = 0; part < PARTS; part++) {
            const bytes weights = weight_bytes(block, step, part);
            UNROLLED for (int row = 0; row < rows; row++) {
                const int8x16_t activations = vld1q_s8(x[row].integers + (step - lane) * STEP_COLUMNS);
                dots[row][part] = add_lane_products(dots[row][part], weights, activations, lane);
            }
        }
    }
}
