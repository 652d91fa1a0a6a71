/* The inner loops, of which each family of CPUs has its own version.
 *
 * Every kernel computes each result by one fixed sequence of operations, however many other results
 * it computes at the same time. That is what makes results independent of the batch. */
#ifndef NUCLEO_KERNELS_H
#define NUCLEO_KERNELS_H

#include "tiles.h"

/* 32 activations of one row, as 8-bit integers and their scale. */
typedef struct {
    int8_t integers[BLOCK_COLUMNS];
    float scale;
    /* -8 times the sum of all 32 values, of the first 16, and of the last 16. Adding it removes the
     * zero point from a product with 4-bit weights. Other formats multiply it by a constant
     * first. */
    float correction, half_corrections[2];
} activation_block;

/* Rows are stored in groups of `group_rows`, the last perhaps smaller, and within a group block by
 * block. So a kernel reads a group's activations in order. */
INLINE size_t activation_index(int group_rows, int rows, int blocks, int row, int block) {
    int first = row - row % group_rows;
    int width = rows - first < group_rows ? rows - first : group_rows;
    return (size_t)first * (size_t)blocks + (size_t)(block * width + row - first);
}

/* sums[r][0..31] += the sum over k of factors[r][k] * halves[k][0..31], in the order of k. */
typedef struct {
    float *sums;
    const float *factors;
    const uint16_t *halves;
    /* The next call's `halves`, which this call prefetches. */
    const uint16_t *prefetch;
    int rows, depth;
    int sum_stride, factor_stride, half_stride;
    /* Whether the sums start from zero. */
    bool from_zero;
} accumulation;

/* GELU in its tanh form, x / (1 + exp(x * (GELU_LINEAR + GELU_CUBIC * x * x))). It is within 0.0005
 * of the exact function, which is far less than the error of quantizing the result. */
#define GELU_LINEAR -1.59576912f
#define GELU_CUBIC -0.0713548163f

typedef struct {
    const char *name;
    int group_rows;
    void (*quantize)(const float *values, activation_block *block);
    /* Quantizes the values' Walsh-Hadamard transform, without normalizing it. */
    void (*quantize_hadamard)(const float *values, activation_block *block);
    /* products[r * BAND_ROWS + i] = row r of the activations times row i of the band. */
    void (*multiply)(const nucleo_matrix *matrix, int band, const activation_block *activations,
                     int rows, float *products);
    /* out[r * stride + i] = products[r * BAND_ROWS + i] + bias[i], plus its old value if `adds`.
     * `bias` may be NULL, and `out` may be `products`. */
    void (*store_band)(const float *products, int rows, const float *bias, bool adds, float *out, size_t stride);
    void (*accumulate)(const accumulation *work);
    /* Replaces each score s, in `runs` runs of 32, by exp(s - the largest); returns their sum. */
    float (*exponentiate)(float *scores, size_t run_stride, int runs);
    /* gates[i] = silu(gates[i]) * values[i], for BAND_ROWS of them. */
    void (*swiglu)(float *gates, const float *values);
    /* values[i] = gelu(values[i]), for BAND_ROWS of them. */
    void (*gelu)(float *values);
    void (*to_halves)(const float *values, uint16_t *halves, int count);
} kernel_family;

extern const kernel_family reference_kernels, avx2_kernels, avx512_kernels, neon_kernels;

/* NULL if this CPU cannot run them. */
const kernel_family *find_kernels(const char *name);

#endif
