/* RMS normalization. */
#include <math.h>

#include "engine.h"

float norm_factor(const float *values, int count, float epsilon) {
    /* Separate sums, which the compiler may keep in vectors without changing the result. */
    float sums[BLOCK_COLUMNS] = {0}, total = 0;
    for (int at = 0; at < count; at += BLOCK_COLUMNS)
        for (int i = 0; i < BLOCK_COLUMNS; i++) sums[i] += values[at + i] * values[at + i];
    for (int i = 0; i < BLOCK_COLUMNS; i++) total += sums[i];
    return 1 / sqrtf(total / (float)count + epsilon);
}

typedef struct {
    const nucleo_engine *engine;
    const float *weights;
} norm_job;

/* A whole group of rows: they share cache lines, which two threads would pass back and forth. */
static void normalize_group(const void *argument, int group, int thread) {
    (void)thread;
    const norm_job *job = argument;
    const nucleo_engine *engine = job->engine;
    const int width = engine->model.embedding.columns, size = engine->kernels->group_rows;
    for (int row = group * size; row < (group + 1) * size && row < engine->row_count; row++) {
        const float *line = engine->residual + row * width;
        float factor = norm_factor(line, width, engine->model.norm_epsilon);
        for (int at = 0; at < width; at += BLOCK_COLUMNS) {
            float normal[BLOCK_COLUMNS];
            for (int i = 0; i < BLOCK_COLUMNS; i++) normal[i] = line[at + i] * factor * job->weights[at + i];
            quantize_into(engine, engine->input, width, row, at, normal);
        }
    }
}

void normalize(const nucleo_engine *engine, const float *weights) {
    const int size = engine->kernels->group_rows;
    team_run(engine->crew, normalize_group, &(norm_job){engine, weights}, (engine->row_count + size - 1) / size);
}
