#include "norm.h"

#include <math.h>

float rms_factor(const float *values, int count, float epsilon) {
    /* Separate sums, which the compiler may keep in vectors without changing the result. */
    float sums[BLOCK_COLUMNS] = {0}, total = 0;
    for (int at = 0; at < count; at += BLOCK_COLUMNS)
        for (int i = 0; i < BLOCK_COLUMNS; i++) sums[i] += values[at + i] * values[at + i];
    for (int i = 0; i < BLOCK_COLUMNS; i++) total += sums[i];
    return 1 / sqrtf(total / (float)count + epsilon);
}

typedef struct {
    const compute *cpu;
    const float *values, *weights;
    float epsilon;
    activations out;
} rms_job;

/* A task takes a whole group of rows, because their blocks share cache lines. */
static int group_count(const compute *cpu, activations out) {
    return (out.rows + cpu->kernels->group_rows - 1) / cpu->kernels->group_rows;
}

static void rms_group(const void *argument, int group, int thread) {
    (void)thread;
    const rms_job *job = argument;
    const int width = job->out.columns, size = job->cpu->kernels->group_rows;
    for (int row = group * size; row < (group + 1) * size && row < job->out.rows; row++) {
        const float *line = job->values + row * width;
        float factor = rms_factor(line, width, job->epsilon);
        for (int at = 0; at < width; at += BLOCK_COLUMNS) {
            float normal[BLOCK_COLUMNS];
            for (int i = 0; i < BLOCK_COLUMNS; i++) normal[i] = line[at + i] * factor * job->weights[at + i];
            quantize_into(job->cpu, job->out, row, at, normal);
        }
    }
}

void rms_norm(const compute *cpu, const float *values, const float *weights, float epsilon, activations out) {
    pool_run(cpu->pool, rms_group, &(rms_job){cpu, values, weights, epsilon, out}, group_count(cpu, out));
}

typedef struct {
    const float *values, *weights;
    float epsilon;
    float_rows out;
} rms_floats_job;

static void rms_row(const void *argument, int row, int thread) {
    (void)thread;
    const rms_floats_job job = *(const rms_floats_job *)argument;
    const int width = job.out.columns;
    const float *line = job.values + row * width, factor = rms_factor(line, width, job.epsilon);
    float *out = job.out.values + row * width;
    for (int i = 0; i < width; i++) {
        const float normal = line[i] * factor * job.weights[i];
        out[i] = job.out.adds ? out[i] + normal : normal;
    }
}

void rms_norm_floats(const compute *cpu, const float *values, const float *weights, float epsilon, float_rows out) {
    pool_run(cpu->pool, rms_row, &(rms_floats_job){values, weights, epsilon, out}, out.rows);
}

static float mean_of(const float *values, int count) {
    float sums[BLOCK_COLUMNS] = {0}, total = 0;
    for (int at = 0; at < count; at += BLOCK_COLUMNS)
        for (int i = 0; i < BLOCK_COLUMNS; i++) sums[i] += values[at + i];
    for (int i = 0; i < BLOCK_COLUMNS; i++) total += sums[i];
    return total / (float)count;
}

typedef struct {
    const compute *cpu;
    float *values;
    nucleo_layer_norm norm;
    float epsilon;
    activations out;
} layer_norm_job;

static void layer_norm_group(const void *argument, int group, int thread) {
    (void)thread;
    const layer_norm_job *job = argument;
    const int width = job->out.columns, size = job->cpu->kernels->group_rows;
    for (int row = group * size; row < (group + 1) * size && row < job->out.rows; row++) {
        float *line = job->values + row * width;
        const float mean = mean_of(line, width);
        for (int i = 0; i < width; i++) line[i] -= mean;
        const float factor = rms_factor(line, width, job->epsilon);
        for (int i = 0; i < width; i++) line[i] = line[i] * factor * job->norm.weights[i] + job->norm.bias[i];
        for (int at = 0; at < width; at += BLOCK_COLUMNS) quantize_into(job->cpu, job->out, row, at, line + at);
    }
}

void layer_norm(const compute *cpu, float *values, nucleo_layer_norm norm, float epsilon, activations out) {
    pool_run(cpu->pool, layer_norm_group, &(layer_norm_job){cpu, values, norm, epsilon, out}, group_count(cpu, out));
}
