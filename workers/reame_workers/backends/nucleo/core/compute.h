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
    /* Whether each block is transformed first. `nucleo_encoder_layer` says why. */
    bool hadamard;
} activations;

compute compute_open(const char *kernels, int threads);

/* The buffer is aligned for vectors and not initialized. `compute_close` frees it. */
void *compute_allocate(compute *cpu, size_t count, size_t size);

/* Room for NUCLEO_MAX_ROWS rows. */
float *allocate_rows(compute *cpu, int columns);
activation_block *allocate_blocks(compute *cpu, int columns);

void compute_close(compute *cpu);

/* Quantizes the 32 values that start at this row and column. */
INLINE void quantize_into(const compute *cpu, activations out, int row, int column, const float *values) {
    size_t index = activation_index(cpu->kernels->group_rows, out.rows, out.columns / BLOCK_COLUMNS, row,
                                    column / BLOCK_COLUMNS);
    (out.hadamard ? cpu->kernels->quantize_hadamard : cpu->kernels->quantize)(values, out.blocks + index);
}

#endif
