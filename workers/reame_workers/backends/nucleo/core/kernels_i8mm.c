/* The kernels for 64-bit ARM with the 8-bit matrix extension. Their results are those of `neon`.
 *
 * `smmla` multiplies two rows of 8 activations by two rows of 8 weights, which is twice the work of
 * `sdot`. Its lanes are the first row of activations with each row of weights, and then the second. */
#include "vector_neon.h"

#include "dot_lanes.h"

/* Unpacks two steps into the copy, so that each vector has both steps of two rows of weights. */
INLINE void unpack_pair(weight_block block, int step, int part) {
    const uint32x4_t even = (uint32x4_t)weight_bytes(block, step, part);
    const uint32x4_t odd = (uint32x4_t)weight_bytes(block, step + 1, part);
    block.copy->integers[step][part] = (bytes)vzip1q_u32(even, odd);
    block.copy->integers[step + 1][part] = (bytes)vzip2q_u32(even, odd);
}

INLINE void dot_by_matrix(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    const int steps = span_steps(block.format), first = span * steps;
    /* For each even row and the next, with a part's first two rows of weights and with its last two. */
    int32x4_t sums[GROUP_ROWS][PARTS][2];
    UNROLLED for (int row = 0; row < rows; row += 2)
        UNROLLED for (int part = 0; part < PARTS; part++)
            sums[row][part][0] = sums[row][part][1] = (int32x4_t)splat(ROUNDER);

    UNROLLED for (int step = first; step < first + steps; step += 2) {
        UNROLLED for (int part = 0; part < PARTS; part++) {
            if (block.is_first) unpack_pair(block, step, part);
            UNROLLED for (int row = 0; row < rows; row += 2) {
                /* An odd row is paired with itself. */
                const int next = row + 1 < rows ? row + 1 : row, at = step * STEP_COLUMNS;
                const int8x16_t both = vcombine_s8(vld1_s8(x[row].integers + at), vld1_s8(x[next].integers + at));
                UNROLLED for (int half = 0; half < 2; half++) {
                    const int8x16_t weights = (int8x16_t)block.copy->integers[step + half][part];
                    sums[row][part][half] = vmmlaq_s32(sums[row][part][half], both, weights);
                }
            }
        }
    }

    UNROLLED for (int row = 0; row < rows; row += 2) {
        UNROLLED for (int part = 0; part < PARTS; part++) {
            const int64x2_t left = (int64x2_t)sums[row][part][0], right = (int64x2_t)sums[row][part][1];
            dots[row][part] = (floats)vzip1q_s64(left, right);
            if (row + 1 < rows) dots[row + 1][part] = (floats)vzip2q_s64(left, right);
        }
    }
}

INLINE void dot_span(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    /* Decoding would waste half of each product. Nothing reads its copy. */
    if (block.is_first && rows == 1) {
        dot_by_lane(block, span, x, rows, dots);
    } else {
        dot_by_matrix(block, span, x, rows, dots);
    }
}

#include "vector_kernels.h"

const kernel_family i8mm_kernels = VECTOR_KERNELS("i8mm");
