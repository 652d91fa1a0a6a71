/* Matrix products. Each task is one band of a matrix times all the rows. */
#ifndef NUCLEO_PROJECTION_H
#define NUCLEO_PROJECTION_H

#include "compute.h"

typedef struct {
    const nucleo_matrix *matrix;
    float *out; /* [rows][matrix->rows] */
    bool adds;  /* Whether the products are added to `out` instead of replacing it. */
} projection;

/* Multiplies several matrices by the same input, as one job. */
void project(const compute *cpu, activations input, const projection *projections, int count);

/* Computes only the listed bands of one projection. */
void project_bands(const compute *cpu, activations input, projection only, const int32_t *bands, int count);

/* Replaces `out` by the network's output, or adds that to it. `hidden` is working memory. */
void project_mlp(const compute *cpu, activations input, const nucleo_mlp *mlp, activation_block *hidden,
                 float *out, bool adds);

/* hidden = gelu(up * input). */
void project_gelu(const compute *cpu, activations input, const nucleo_matrix *up, activations hidden);

#endif
