/* Dot products on x86 without VNNI, whose one instruction for bytes multiplies unsigned weights by
 * signed activations, adds the products in pairs, and saturates at 16 bits. Widening those sums
 * takes a second multiplication, so it is done once for a whole span wherever that fits:
 *
 *   2, 4 bits  A sum has 16 products of at most 15 and 127.
 *   3, 5, 6    The sums wrap around, and start from a value that centres the weights. What remains
 *              is 16 products of at most 16 and 127, or 8 of 32 and 127.
 *   bounded    The same, for 16 weights and 16 activations whose norms are at most BOUNDED_NORM: by
 *              the Cauchy-Schwarz inequality, their product fits. No pair of these activations adds
 *              up to more than 128, so nothing saturates on the way.
 *
 * Other weights of 8 bits are widened at every step. */

enum { SUMS_PAIRS = true, SIGNED_WEIGHTS = false };
#include "vector_unpack.h"

typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
typedef int8_t signed_bytes __attribute__((vector_size(4 * LANES)));

INLINE ints add_shorts(ints a, ints b) { return (ints)((shorts)a + (shorts)b); }

INLINE ints widen(ints sums) { return multiply_short_pairs(sums, 0x10001 + (ints){0}); }

/* A span's integer scales, in both halves of each lane. */
INLINE ints widening_factors(weight_block block, int span, int part) {
    ints *factors = &block.copy->integer_scales[span][part];
    if (!block.is_first) return *factors;
    const bytes scales = (bytes)integer_scales(block.format, block.at, span, part);
    return *factors = (ints)((scales & 0xffff) | scales << 16);
}

INLINE void dot_in_shorts(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    const int steps = span_steps(block.format);
    ints sums[GROUP_ROWS][PARTS];
    UNROLLED for (int row = 0; row < rows; row++) {
        const int32_t *start = &x[row].starts[span_index(block.format, span)];
        UNROLLED for (int part = 0; part < PARTS; part++)
            sums[row][part] = byte_bits(block.format) > 4 ? (ints)splat_four_bytes(start) : (ints){0};
    }

    UNROLLED for (int step = span * steps; step < (span + 1) * steps; step++) {
        bytes weights[PARTS];
        UNROLLED for (int part = 0; part < PARTS; part++) weights[part] = weight_bytes(block, step, part);
        UNROLLED for (int row = 0; row < rows; row++) {
            const bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++)
                sums[row][part] = in_order(add_shorts(sums[row][part], multiply_byte_pairs(weights[part], four)));
        }
    }

    UNROLLED for (int part = 0; part < PARTS; part++) {
        if (has_integer_scales(block.format)) {
            const ints factors = widening_factors(block, span, part);
            UNROLLED for (int row = 0; row < rows; row++)
                dots[row][part] = to_floats(multiply_short_pairs(sums[row][part], factors));
        } else {
            UNROLLED for (int row = 0; row < rows; row++) dots[row][part] = to_floats(widen(sums[row][part]));
        }
    }
}

/* One operand must be unsigned, so the weights' signs move to the activations. */
INLINE void dot_by_negating(weight_block block, const activation_block *x, int rows, floats dots[][PARTS]) {
    ints sums[GROUP_ROWS][PARTS] = {0};
    UNROLLED for (int step = 0; step < BLOCK_STEPS; step++) {
        bytes weights[PARTS];
        UNROLLED for (int part = 0; part < PARTS; part++) weights[part] = weight_bytes(block, step, part);
        UNROLLED for (int row = 0; row < rows; row++) {
            const bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++) {
                const bytes negated = times_signs(four, weights[part]);
                const ints pairs = multiply_byte_pairs(byte_magnitudes(weights[part]), negated);
                sums[row][part] = in_order(sums[row][part] + widen(pairs));
            }
        }
    }
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++) dots[row][part] = to_floats(sums[row][part]);
}

/* Replaces the copy's weights by their magnitudes, masks of their signs, and the sum of the negative
 * ones' magnitudes. */
INLINE void split_signs(weight_block block) {
    UNROLLED for (int part = 0; part < PARTS; part++) {
        ints negatives = {0};
        UNROLLED for (int step = 0; step < BLOCK_STEPS; step++) {
            const bytes weights = weight_bytes(block, step, part), signs = (bytes)((signed_bytes)weights < 0);
            block.copy->integers[step][part] = byte_magnitudes(weights);
            block.copy->signs[step][part] = signs;
            negatives = in_order(add_shorts(negatives, multiply_byte_pairs(byte_magnitudes(weights), signs)));
        }
        block.copy->starts[part] = -widen(negatives);
    }
}

/* Inverting is faster than negating, since it does not compete for the multipliers. It gives -x - 1,
 * which the sums' starts make up for. Finding those takes many rows to repay. */
INLINE void dot_by_inverting(weight_block block, const activation_block *x, int rows, floats dots[][PARTS]) {
    if (block.is_first) split_signs(block);
    const unpacked_block *weights = in_memory(block.copy);
    ints sums[GROUP_ROWS][PARTS];
    UNROLLED for (int step = 0; step < BLOCK_STEPS; step++) {
        UNROLLED for (int row = 0; row < rows; row++) {
            const bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++) {
                const bytes inverted = four ^ weights->signs[step][part];
                const ints pairs = multiply_byte_pairs(weights->integers[step][part], inverted);
                sums[row][part] = in_order((step ? sums[row][part] : weights->starts[part]) + widen(pairs));
            }
        }
    }
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++) dots[row][part] = to_floats(sums[row][part]);
}

INLINE void dot_span(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    if (!has_signed_bytes(block.format)) {
        dot_in_shorts(block, span, x, rows, dots);
    } else if (block.has_many_rows) {
        dot_by_inverting(block, x, rows, dots);
    } else {
        dot_by_negating(block, x, rows, dots);
    }
}
