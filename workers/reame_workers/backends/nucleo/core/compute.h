/* What every operation needs: the kernels, the threads, and memory that lasts until closing. */
#ifndef NUCLEO_COMPUTE_H
#define NUCLEO_COMPUTE_H

#include "kernels.h"
#include "thread_pool.h"

enum { MAX_BUFFERS = 16 };

typedef struct {
    const kernel_family *kernels;
    thread_pool *pool;
    int threads;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
    /* Set if the kernels, the threads or any buffer are unavailable, so that callers check once. */
    bool failed;
} compute;

/* The input of a matrix product: `rows` rows of `columns` values, quantized to 8 bits. */
typedef struct {
    activation_block *blocks;
    int rows, columns;
    /* An encoder's factor for each column, or NULL. `nucleo_encoder_layer` says what is done with it. */
    const float *smoothing;
} activations;

compute compute_open(const char *kernels, int threads);

/* The buffer is aligned for vectors and not initialized. `compute_close` frees it. */
void *compute_allocate(compute *cpu, size_t count, size_t size);

/* Room for NUCLEO_MAX_ROWS rows. */
float *allocate_rows(compute *cpu, int columns);
activation_block *allocate_blocks(compute *cpu, int columns);

void compute_close(compute *cpu);

/* Quantizes the 32 values from this column on, of `rows` rows that are `stride` apart. Several rows
 * at once take less than half the time for each. */
INLINE void quantize_rows(const compute *cpu, activations out, int first_row, int rows, int column,
                          const float *values, int stride) {
    activation_block *blocks = out.blocks + activation_index(out.rows, first_row, column / BLOCK_COLUMNS);
    cpu->kernels->quantize(values, (size_t)stride, rows, out.smoothing ? out.smoothing + column : NULL, blocks);
}

INLINE void quantize_into(const compute *cpu, activations out, int row, int column, const float *values) {
    quantize_rows(cpu, out, row, 1, column, values, 0);
}

INLINE void copy_row(activations from, int from_row, activations to, int to_row) {
    for (int block = 0; block < from.columns / BLOCK_COLUMNS; block++)
        to.blocks[activation_index(to.rows, to_row, block)] = from.blocks[activation_index(from.rows, from_row, block)];
}

#endif
