/* The kernels in plain C. They run on any CPU, and the other families are tested against them. */
#include <math.h>

#include "half.h"
#include "kernels.h"

static void quantize(const float *values, activation_block *block) {
    float largest = 0;
    for (int i = 0; i < BLOCK_COLUMNS; i++) largest = fmaxf(largest, fabsf(values[i]));
    float inverse = largest > 1e-30f ? 127 / largest : 0;
    *block = (activation_block){.scale = largest / 127};
    for (int i = 0; i < BLOCK_COLUMNS; i++) block->integers[i] = (int8_t)lrintf(values[i] * inverse);
}

static void quantize_hadamard(const float *values, activation_block *block) {
    float x[BLOCK_COLUMNS];
    for (int i = 0; i < BLOCK_COLUMNS; i++) x[i] = values[i];
    for (int distance = 1; distance < BLOCK_COLUMNS; distance *= 2) {
        for (int i = 0; i < BLOCK_COLUMNS; i++) {
            if (i & distance) continue;
            const float low = x[i], high = x[i + distance];
            x[i] = low + high;
            x[i + distance] = low - high;
        }
    }
    quantize(x, block);
}

static void multiply(const nucleo_matrix *matrix, int band, const activation_block *activations,
                     int rows, float *products) {
    int blocks = matrix->columns / BLOCK_COLUMNS;
    for (int lane = 0; lane < BAND_ROWS; lane++) {
        for (int row = 0; row < rows; row++) products[row * BAND_ROWS + lane] = 0;
        for (int block = 0; block < blocks; block++) {
            float weights[BLOCK_COLUMNS];
            weights_at(matrix, band * BAND_ROWS + lane, block, weights);
            for (int row = 0; row < rows; row++) {
                const activation_block *x = &activations[row * blocks + block];
                float sum = 0;
                for (int i = 0; i < BLOCK_COLUMNS; i++) sum += weights[i] * x->integers[i];
                products[row * BAND_ROWS + lane] += sum * x->scale;
            }
        }
    }
}

static void store_band(const float *products, int rows, const float *bias, bool adds, float *out, size_t stride) {
    for (int row = 0; row < rows; row++, products += BAND_ROWS, out += stride) {
        for (int i = 0; i < BAND_ROWS; i++) {
            const float value = bias ? products[i] + bias[i] : products[i];
            out[i] = adds ? value + out[i] : value;
        }
    }
}

static void accumulate(const accumulation *work) {
    for (int row = 0; row < work->rows; row++) {
        for (int i = 0; i < NUCLEO_PAGE_TOKENS; i++) {
            float *sum = &work->sums[row * work->sum_stride + i];
            if (work->from_zero) *sum = 0;
            for (int k = 0; k < work->depth; k++)
                *sum += work->factors[row * work->factor_stride + k] *
                        half_to_float(work->halves[k * work->half_stride + i]);
        }
    }
}

static float exponentiate(float *scores, size_t run_stride, int runs) {
    float largest = -INFINITY, total = 0;
    for (size_t run = 0; run < (size_t)runs; run++)
        for (size_t i = 0; i < NUCLEO_PAGE_TOKENS; i++)
            largest = fmaxf(largest, scores[run * run_stride + i]);
    for (size_t run = 0; run < (size_t)runs; run++) {
        for (size_t i = 0; i < NUCLEO_PAGE_TOKENS; i++) {
            float *score = &scores[run * run_stride + i];
            total += *score = expf(*score - largest);
        }
    }
    return total;
}

static void swiglu(float *gates, const float *values) {
    for (int i = 0; i < BAND_ROWS; i++) gates[i] *= values[i] / (1 + expf(-gates[i]));
}

static void gelu(float *values) {
    for (int i = 0; i < BAND_ROWS; i++) {
        float x = values[i];
        values[i] = x / (1 + expf(x * (GELU_LINEAR + GELU_CUBIC * x * x)));
    }
}

static void to_halves(const float *values, uint16_t *halves, int count) {
    for (int i = 0; i < count; i++) halves[i] = float_to_half(values[i]);
}

const kernel_family reference_kernels = {
    "reference", 1, quantize, quantize_hadamard, multiply, store_band,
    accumulate, exponentiate, swiglu, gelu, to_halves,
};
