#include "projection.h"

/* The kernels add to these once for each block, so no vector of them should cross a cache line. */
typedef float band_products[NUCLEO_MAX_ROWS][BAND_ROWS] __attribute__((aligned(64)));

static const float *bias_of(const nucleo_matrix *matrix, int band) {
    return matrix->bias ? matrix->bias + band * BAND_ROWS : NULL;
}

static void multiply_band(const compute *cpu, const nucleo_matrix *matrix, int band, activations input,
                          band_products products) {
    float *values = (float *)products;
    cpu->kernels->multiply(matrix, band, input.blocks, input.rows, values);
    if (matrix->bias) cpu->kernels->store_band(values, input.rows, bias_of(matrix, band), false, values, BAND_ROWS);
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

    const kernel_family *kernels = job->cpu->kernels;
    band_products band_values;
    float *products = (float *)band_values;
    kernels->multiply(target->matrix, band, job->input.blocks, job->input.rows, products);
    kernels->store_band(products, job->input.rows, bias_of(target->matrix, band), target->adds,
                        target->out + band * BAND_ROWS, (size_t)target->matrix->rows);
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
    int activation;
} hidden_job;

static void gated_band(const void *argument, int band, int thread) {
    (void)thread;
    const hidden_job *job = argument;
    band_products gates, values;
    multiply_band(job->cpu, job->gate, band, job->input, gates);
    multiply_band(job->cpu, job->up, band, job->input, values);
    for (int row = 0; row < job->input.rows; row++) {
        if (job->activation == NUCLEO_SILU) {
            job->cpu->kernels->swiglu(gates[row], values[row]);
        } else {
            job->cpu->kernels->gelu(gates[row]);
            for (int i = 0; i < BAND_ROWS; i++) gates[row][i] *= values[row][i];
        }
    }
    quantize_rows(job->cpu, job->hidden, 0, job->input.rows, band * BAND_ROWS, (float *)gates, BAND_ROWS);
}

void project_mlp(const compute *cpu, activations input, const nucleo_mlp *mlp, activation_block *hidden,
                 float *out, bool adds) {
    const hidden_job job = {cpu, input, {hidden, input.rows, mlp->up.rows, NULL}, &mlp->gate, &mlp->up, mlp->activation};
    pool_run(cpu->pool, gated_band, &job, mlp->up.rows / BAND_ROWS);
    project(cpu, job.hidden, &(projection){&mlp->down, out, adds}, 1);
}

static void gelu_band(const void *argument, int band, int thread) {
    (void)thread;
    const hidden_job *job = argument;
    band_products values;
    multiply_band(job->cpu, job->up, band, job->input, values);
    for (int row = 0; row < job->input.rows; row++) job->cpu->kernels->gelu(values[row]);
    quantize_rows(job->cpu, job->hidden, 0, job->input.rows, band * BAND_ROWS, (float *)values, BAND_ROWS);
}

void project_gelu(const compute *cpu, activations input, const nucleo_matrix *up, activations hidden) {
    pool_run(cpu->pool, gelu_band, &(hidden_job){cpu, input, hidden, NULL, up, NUCLEO_GELU}, up->rows / BAND_ROWS);
}
