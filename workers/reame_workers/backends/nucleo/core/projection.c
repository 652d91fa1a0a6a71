/* Matrices times the batch's rows, shared out among the threads band by band. */
#include <string.h>

#include "engine.h"

typedef float band_products[NUCLEO_MAX_ROWS][BAND_ROWS];

static void multiply_band(const nucleo_engine *engine, const nucleo_matrix *matrix, int band,
                          const activation_block *activations, band_products products) {
    engine->kernels->multiply(matrix, band, activations, engine->row_count, (float *)products);
    if (matrix->bias)
        for (int row = 0; row < engine->row_count; row++)
            for (int i = 0; i < BAND_ROWS; i++) products[row][i] += matrix->bias[band * BAND_ROWS + i];
}

typedef struct {
    const nucleo_engine *engine;
    const activation_block *activations;
    const projection *projections;
    const int32_t *bands;
} projection_job;

static void project_band(const void *argument, int task, int thread) {
    (void)thread;
    const projection_job *job = argument;
    const projection *target = job->projections;
    int band = job->bands ? job->bands[task] : task;
    for (; band >= target->matrix->rows / BAND_ROWS; target++) band -= target->matrix->rows / BAND_ROWS;

    band_products products;
    multiply_band(job->engine, target->matrix, band, job->activations, products);
    for (int row = 0; row < job->engine->row_count; row++) {
        float *out = target->out + (size_t)row * (size_t)target->matrix->rows + band * BAND_ROWS;
        if (target->adds)
            for (int i = 0; i < BAND_ROWS; i++) products[row][i] += out[i];
        memcpy(out, products[row], sizeof products[row]);
    }
}

void project(const nucleo_engine *engine, const activation_block *activations,
             const projection *projections, int count) {
    int bands = 0;
    for (int i = 0; i < count; i++) bands += projections[i].matrix->rows / BAND_ROWS;
    team_run(engine->crew, project_band, &(projection_job){engine, activations, projections, NULL}, bands);
}

void project_bands(const nucleo_engine *engine, projection only, const int32_t *bands, int count) {
    team_run(engine->crew, project_band, &(projection_job){engine, engine->input, &only, bands}, count);
}

typedef struct {
    const nucleo_engine *engine;
    const nucleo_layer *layer;
} expansion_job;

/* A band of each matrix makes one block of the hidden layer, which never exists as floats. */
static void expand_block(const void *argument, int block, int thread) {
    (void)thread;
    const expansion_job *job = argument;
    const nucleo_engine *engine = job->engine;
    band_products gates, values;
    multiply_band(engine, &job->layer->gate, block, engine->input, gates);
    multiply_band(engine, &job->layer->up, block, engine->input, values);
    for (int row = 0; row < engine->row_count; row++) {
        engine->kernels->gate(gates[row], values[row]);
        quantize_into(engine, engine->hidden, job->layer->gate.rows, row, block * BLOCK_COLUMNS, gates[row]);
    }
}

void expand(const nucleo_engine *engine, const nucleo_layer *layer) {
    team_run(engine->crew, expand_block, &(expansion_job){engine, layer}, layer->gate.rows / BLOCK_COLUMNS);
}
