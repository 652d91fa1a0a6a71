#include "convolution.h"

/* The channels of one task. */
enum { TASK_CHANNELS = 256, PAGE = NUCLEO_PAGE_TOKENS };

typedef struct {
    const compute *cpu;
    const paged_rows *batch;
    int width;
    const float *queries, *keys, *values;
    nucleo_convolution filter;
    activations out;
} convolution_job;

static int task_count(int width) { return (width + TASK_CHANNELS - 1) / TASK_CHANNELS; }

static int channels_from(const convolution_job *job, int first) {
    return job->width - first < TASK_CHANNELS ? job->width - first : TASK_CHANNELS;
}

static uint16_t *input_at(const convolution_job *job, const nucleo_row *row, int position) {
    return (uint16_t *)page_of(job->batch, row, position / PAGE) + position % PAGE * job->width;
}

static void store_channels(const void *argument, int task, int thread) {
    (void)thread;
    const convolution_job *job = argument;
    const int first = task * TASK_CHANNELS, count = channels_from(job, first);
    for (int index = 0; index < job->batch->row_count; index++) {
        const nucleo_row *row = &job->batch->rows[index];
        const int at = index * job->width + first;
        float products[TASK_CHANNELS];
        for (int i = 0; i < count; i++) products[i] = job->keys[at + i] * job->values[at + i];
        job->cpu->kernels->pages->to_halves(products, input_at(job, row, row->position) + first, count);
    }
}

void store_convolution_input(const compute *cpu, const paged_rows *batch, int width, const float *keys,
                             const float *values) {
    const convolution_job job = {.cpu = cpu, .batch = batch, .width = width, .keys = keys, .values = values};
    pool_run(cpu->pool, store_channels, &job, task_count(width));
}

static void convolve_channels(const void *argument, int task, int thread) {
    (void)thread;
    const convolution_job *job = argument;
    const int first = task * TASK_CHANNELS, count = channels_from(job, first), length = job->filter.length;
    for (int index = 0; index < job->batch->row_count; index++) {
        const nucleo_row *row = &job->batch->rows[index];
        float sums[TASK_CHANNELS] = {0};
        for (int tap = 0; tap < length; tap++) {
            const int position = row->position - (length - 1) + tap;
            if (position < 0) continue;
            job->cpu->kernels->pages->add_tap(job->filter.taps + tap * job->width + first,
                                              input_at(job, row, position) + first, count, sums);
        }
        for (int i = 0; i < count; i++) sums[i] *= job->queries[index * job->width + first + i];
        for (int at = 0; at < count; at += BLOCK_COLUMNS) quantize_into(job->cpu, job->out, index, first + at, sums + at);
    }
}

void convolve(const compute *cpu, const paged_rows *batch, nucleo_convolution filter, const float *queries,
              activations out) {
    const convolution_job job = {
        .cpu = cpu, .batch = batch, .width = out.columns, .queries = queries, .filter = filter, .out = out,
    };
    pool_run(cpu->pool, convolve_channels, &job, task_count(out.columns));
}
