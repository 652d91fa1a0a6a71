/* Dot products on x86 with VNNI. A family supplies `add_four_products`, for unsigned weights. */

enum { SUMS_PAIRS = false, SIGNED_WEIGHTS = false };
#include "vector_unpack.h"

INLINE void dot_span(weight_block block, int span, const activation_block *x, int rows, floats dots[][PARTS]) {
    const int steps = span_steps(block.format), first = span * steps;
    UNROLLED for (int row = 0; row < rows; row++)
        UNROLLED for (int part = 0; part < PARTS; part++)
            dots[row][part] = (floats)splat_four_bytes(&x[row].starts[span_index(block.format, span)]);

    UNROLLED for (int step = first; step < first + steps; step++) {
        bytes weights[PARTS];
        UNROLLED for (int part = 0; part < PARTS; part++) weights[part] = weight_bytes(block, step, part);
        UNROLLED for (int row = 0; row < rows; row++) {
            const bytes four = splat_four_bytes(x[row].integers + step * STEP_COLUMNS);
            UNROLLED for (int part = 0; part < PARTS; part++)
                dots[row][part] = (floats)add_four_products((ints)dots[row][part], weights[part], four);
        }
    }
}
