#include "projection.h"

#include <string.h>

typedef float band_products[NUCLEO_MAX_ROWS][BAND_ROWS];

static void multiply_band(const compute *cpu, const nucleo_matrix *matrix, int band, activations input,
                          band_products products) {
    cpu->kernels->multiply(matrix, band, input.blocks, input.rows, (float *)products);
    if (matrix->bias)
        for (int row = 0; row < input.rows; row++)
            for (int i = 0; i < BAND_ROWS; i++) products[row][i] += matrix->bias[band * BAND_ROWS + i];
}

typedef struct {
    const compute *cpu;
    activations input;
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
    multiply_band(job->cpu, target->matrix, band, job->input, products);
    for (int row = 0; row < job->input.rows; row++) {
        float *out = target->out + (size_t)row * (size_t)target->matrix->rows + band * BAND_ROWS;
        if (target->adds)
            for (int i = 0; i < BAND_ROWS; i++) products[row][i] += out[i];
        memcpy(out, products[row], sizeof products[row]);
    }
}

void project(const compute *cpu, activations input, const projection *projections, int count) {
    int bands = 0;
    for (int i = 0; i < count; i++) bands += projections[i].matrix->rows / BAND_ROWS;
    pool_run(cpu->pool, project_band, &(projection_job){cpu, input, projections, NULL}, bands);
}

void project_bands(const compute *cpu, activations input, projection only, const int32_t *bands, int count) {
    pool_run(cpu->pool, project_band, &(projection_job){cpu, input, &only, bands}, count);
}

/* A band of products is one block of the hidden layer, so it is quantized at once and the hidden
 * layer is never stored as floats. */
typedef struct {
    const compute *cpu;
    activations input, hidden;
    const nucleo_matrix *gate, *up;
} hidden_job;

static void swiglu_band(const void *argument, int band, int thread) {
    (void)thread;
    const hidden_job *job = argument;
    band_products gates, values;
    multiply_band(job->cpu, job->gate, band, job->input, gates);
    multiply_band(job->cpu, job->up, band, job->input, values);
    for (int row = 0; row < job->input.rows; row++) {
        job->cpu->kernels->swiglu(gates[row], values[row]);
        quantize_into(job->cpu, job->hidden, row, band * BAND_ROWS, gates[row]);
    }
}

void project_swiglu(const compute *cpu, activations input, const nucleo_matrix *gate,
                    const nucleo_matrix *up, activations hidden) {
    pool_run(cpu->pool, swiglu_band, &(hidden_job){cpu, input, hidden, gate, up}, up->rows / BAND_ROWS);
}
