#include "compute.h"

#include <stdlib.h>

enum { ALIGNMENT = 64 };

compute compute_open(const char *kernels, int threads) {
    compute cpu = {.kernels = find_kernels(kernels), .pool = pool_start(threads), .threads = threads};
    cpu.failed = !cpu.kernels || !cpu.pool;
    return cpu;
}

void *compute_allocate(compute *cpu, size_t count, size_t size) {
    size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    void *buffer = cpu->buffer_count < MAX_BUFFERS ? aligned_alloc(ALIGNMENT, bytes) : NULL;
    if (buffer) cpu->buffers[cpu->buffer_count++] = buffer;
    cpu->failed |= !buffer;
    return buffer;
}

float *allocate_rows(compute *cpu, int columns) {
    return compute_allocate(cpu, NUCLEO_MAX_ROWS * (size_t)columns, sizeof(float));
}

activation_block *allocate_blocks(compute *cpu, int columns) {
    return compute_allocate(cpu, NUCLEO_MAX_ROWS * (size_t)columns / BLOCK_COLUMNS, sizeof(activation_block));
}

void compute_close(compute *cpu) {
    pool_stop(cpu->pool);
    while (cpu->buffer_count) free(cpu->buffers[--cpu->buffer_count]);
}
