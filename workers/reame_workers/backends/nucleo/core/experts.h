/* A mixture of experts. */
#ifndef NUCLEO_EXPERTS_H
#define NUCLEO_EXPERTS_H

#include "compute.h"

typedef struct expert_scratch expert_scratch;

/* For layers in which a row uses at most `used` experts, of at most `hidden` units. */
expert_scratch *allocate_expert_scratch(compute *cpu, int width, int hidden, int used);

/* Adds to each row of `out` the weighted outputs of the experts that its row of `input` chooses.
 * The router reads `input`, and the experts read the same values in `quantized`. */
void add_experts(const compute *cpu, const nucleo_experts *experts, expert_scratch *scratch,
                 const float *input, activations quantized, float *out);

#endif
