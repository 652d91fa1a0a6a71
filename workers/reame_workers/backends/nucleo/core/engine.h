/* What the parts of a step share: the model, the threads, and the batch as it goes through. */
#ifndef NUCLEO_ENGINE_H
#define NUCLEO_ENGINE_H

#include "kernels.h"
#include "team.h"

/* The most queries that attend together, reading each page once. Their scores should stay in L2. */
enum { MAX_QUERIES = 48 };

struct nucleo_engine {
    nucleo_model model;
    nucleo_kv kv;
    const kernel_family *kernels;
    team *crew;
    int threads;

    /* The rows still in play: the batch's, and in the last layer only those that want logits. */
    nucleo_row rows[NUCLEO_MAX_ROWS];
    int row_count;
    const int32_t *page_ids;

    /* Each has a line for every row. */
    float *residual, *spare_residual, *queries, *keys, *values;
    float *rotations; /* The cosines of a row's angles, then their sines. */
    /* What a projection reads; and the feed-forward's hidden layer, written meanwhile. */
    activation_block *input, *hidden;

    /* Each thread's own part of it is `scratch_floats` long. */
    float *attention_scratch;
    size_t scratch_floats;
};

INLINE void quantize_into(const nucleo_engine *engine, activation_block *blocks, int columns,
                          int row, int column, const float *values) {
    size_t index = activation_index(engine->kernels->group_rows, engine->row_count,
                                    columns / BLOCK_COLUMNS, row, column / BLOCK_COLUMNS);
    engine->kernels->quantize(values, blocks + index);
}

/* norm.c */

/* What RMS normalization multiplies these values by. `count` is a multiple of 32. */
float norm_factor(const float *values, int count, float epsilon);

/* input = the residual, normalized. */
void normalize(const nucleo_engine *engine, const float *weights);

/* projection.c */

typedef struct {
    const nucleo_matrix *matrix;
    float *out; /* [row_count][matrix->rows] */
    bool adds;
} projection;

/* Several matrices times the same activations, as one job. */
void project(const nucleo_engine *engine, const activation_block *activations,
             const projection *projections, int count);

/* As `project`, on the input, but only for the bands listed. */
void project_bands(const nucleo_engine *engine, projection only, const int32_t *bands, int count);

/* hidden = silu(gate * input) * (up * input). */
void expand(const nucleo_engine *engine, const nucleo_layer *layer);

/* attention.c */

size_t attention_scratch_floats(const nucleo_model *model, int max_positions);

void set_rotations(const nucleo_engine *engine);

/* Writes the keys and the values to their pages. */
void store_kv(const nucleo_engine *engine, int layer);

/* input = what the queries gather from the pages. */
void attend(const nucleo_engine *engine, int layer);

#endif
