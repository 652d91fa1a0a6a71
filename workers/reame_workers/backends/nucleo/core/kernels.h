/* The inner loops, of which each family of CPUs has its own version.
 *
 * Every kernel computes each result by one fixed sequence of operations, however many other results
 * it computes at the same time. That is what makes results independent of the batch. */
#ifndef NUCLEO_KERNELS_H
#define NUCLEO_KERNELS_H

#include "pages.h"
#include "tiles.h"

/* 32 activations of one row, as 8-bit integers and their scale. A block fills one cache line, so
 * threads that write neighbouring blocks do not slow each other. Only the family that wrote a block
 * can read it. */
typedef struct {
    int8_t integers[BLOCK_COLUMNS];
    float scale;
    /* What a scaled dot product needs added, if it has a constant term. */
    float offset;
    /* Each of these covers all 32 values, then the first 16, and then the last 16. */
    float sums[3];
    /* What a dot product starts from, to cancel the number that makes the weights unsigned. */
    int32_t starts[3];
} activation_block;

/* The rows' blocks of the same columns are neighbours, so a kernel reads them all in order. */
INLINE size_t activation_index(int rows, int row, int block) {
    return (size_t)block * (size_t)rows + (size_t)row;
}

/* One head's keys or values in one page. */
typedef struct {
    const uint8_t *tiles;
    /* The next call's `tiles`, which this call prefetches. */
    const uint8_t *prefetch;
    int type, head_size;
    /* How many positions' values count. All 32 keys are always scored. */
    int positions;
} page_tiles;

/* The kernels that write and read KV pages. */
typedef struct {
    /* scores[r][p] = queries[r] times the key at position p. */
    void (*score_keys)(const page_tiles *keys, const float *queries, int rows, float *scores);
    /* Replaces each score s, in `runs` runs of 32, by exp(s - the largest); returns their sum. */
    float (*exponentiate)(float *scores, size_t run_stride, int runs);
    /* sums[r] += weights[r][p] times the value at position p, in the order of p. */
    void (*sum_values)(const page_tiles *values, const float *weights, int rows, float *sums);
    void (*to_halves)(const float *values, uint16_t *halves, int count);
    /* Rounds 32 values, and returns their scale as an f16. It is always finite. */
    uint16_t (*to_int8s)(const float *values, int8_t *integers);
    /* Replaces 32 values by their Walsh-Hadamard transform, without normalizing it. */
    void (*hadamard)(float *values);
    /* sums[i] += taps[i] * halves[i] */
    void (*add_tap)(const float *taps, const uint16_t *halves, int count, float *sums);
} page_kernels;

/* GELU in its tanh form, x / (1 + exp(x * (GELU_LINEAR + GELU_CUBIC * x * x))). It is within 0.0005
 * of the exact function, which is far less than the error of quantizing the result. */
#define GELU_LINEAR -1.59576912f
#define GELU_CUBIC -0.0713548163f

/* products[r * BAND_ROWS + i] = row r of the activations times row i of the band. */
typedef void multiplication(const nucleo_matrix *matrix, int band, const activation_block *activations,
                            int rows, float *products);

typedef struct {
    const char *name;
    /* Quantizes 32 values of each row into consecutive blocks. With `smoothing`, they are first
     * multiplied by it, and replaced by their Walsh-Hadamard transform, without normalizing it. Such
     * blocks are for NUCLEO_Q8_BOUNDED alone, and it takes no others. */
    void (*quantize)(const float *values, size_t stride, int rows, const float *smoothing, activation_block *blocks);
    multiplication *multiply;
    /* out[r * stride + i] = products[r * BAND_ROWS + i] + bias[i], plus its old value if `adds`.
     * `bias` may be NULL, and `out` may be `products`. */
    void (*store_band)(const float *products, int rows, const float *bias, bool adds, float *out, size_t stride);
    /* gates[i] = silu(gates[i]) * values[i], for BAND_ROWS of them. */
    void (*swiglu)(float *gates, const float *values);
    /* values[i] = gelu(values[i]), for BAND_ROWS of them. */
    void (*gelu)(float *values);
    const page_kernels *pages;
} kernel_family;

extern const kernel_family reference_kernels, avx2_kernels, avxvnni_kernels, avx512bw_kernels,
    avx512_kernels, neon_kernels, i8mm_kernels;

/* NULL if this CPU cannot run them. */
const kernel_family *find_kernels(const char *name);

#endif
