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

/* A task takes a group of rows, which are quantized together. */
enum { GROUP_SIZE = 8 };

static int group_count(activations out) { return (out.rows + GROUP_SIZE - 1) / GROUP_SIZE; }

static int rows_from(activations out, int first) {
    return out.rows - first < GROUP_SIZE ? out.rows - first : GROUP_SIZE;
}

static void rms_group(const void *argument, int group, int thread) {
    (void)thread;
    const rms_job *job = argument;
    const int width = job->out.columns, first = group * GROUP_SIZE, rows = rows_from(job->out, first);
    const float *lines = job->values + first * width;
    float factors[GROUP_SIZE], normal[GROUP_SIZE * BLOCK_COLUMNS];
    for (int row = 0; row < rows; row++) factors[row] = rms_factor(lines + row * width, width, job->epsilon);
    for (int at = 0; at < width; at += BLOCK_COLUMNS) {
        for (int row = 0; row < rows; row++)
            for (int i = 0; i < BLOCK_COLUMNS; i++)
                normal[row * BLOCK_COLUMNS + i] = lines[row * width + at + i] * factors[row] * job->weights[at + i];
        quantize_rows(job->cpu, job->out, first, rows, at, normal, BLOCK_COLUMNS);
    }
}

void rms_norm(const compute *cpu, const float *values, const float *weights, float epsilon, activations out) {
    pool_run(cpu->pool, rms_group, &(rms_job){cpu, values, weights, epsilon, out}, group_count(out));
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
    const int width = job->out.columns, first = group * GROUP_SIZE, rows = rows_from(job->out, first);
    float *lines = job->values + first * width;
    for (float *line = lines; line < lines + rows * width; line += width) {
        const float mean = mean_of(line, width);
        for (int i = 0; i < width; i++) line[i] -= mean;
        const float factor = rms_factor(line, width, job->epsilon);
        for (int i = 0; i < width; i++) line[i] = line[i] * factor * job->norm.weights[i] + job->norm.bias[i];
    }
    for (int at = 0; at < width; at += BLOCK_COLUMNS)
        quantize_rows(job->cpu, job->out, first, rows, at, lines + at, width);
}

void layer_norm(const compute *cpu, float *values, nucleo_layer_norm norm, float epsilon, activations out) {
    pool_run(cpu->pool, layer_norm_group, &(layer_norm_job){cpu, values, norm, epsilon, out}, group_count(out));
}
