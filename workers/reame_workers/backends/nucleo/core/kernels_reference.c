/* The kernels in plain C. They run on any CPU, and the other families are tested against them. */
#include <math.h>

#include "half.h"
#include "kernels.h"

static void round_block(const float *values, activation_block *block) {
    float largest = 0;
    for (int i = 0; i < BLOCK_COLUMNS; i++) largest = fmaxf(largest, fabsf(values[i]));
    float inverse = largest > 1e-30f ? 127 / largest : 0;
    *block = (activation_block){.scale = largest / 127};
    for (int i = 0; i < BLOCK_COLUMNS; i++) block->integers[i] = (int8_t)lrintf(values[i] * inverse);
}

static void hadamard(float *x) {
    for (int distance = 1; distance < BLOCK_COLUMNS; distance *= 2) {
        for (int i = 0; i < BLOCK_COLUMNS; i++) {
            if (i & distance) continue;
            const float low = x[i], high = x[i + distance];
            x[i] = low + high;
            x[i + distance] = low - high;
        }
    }
}

static void quantize(const float *values, size_t stride, int rows, const float *smoothing, activation_block *blocks) {
    for (size_t row = 0; row < (size_t)rows; row++) {
        float x[BLOCK_COLUMNS];
        for (size_t i = 0; i < BLOCK_COLUMNS; i++) x[i] = values[row * stride + i] * (smoothing ? smoothing[i] : 1);
        if (smoothing) hadamard(x);
        round_block(x, blocks + row);
    }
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
                const activation_block *x = &activations[activation_index(rows, row, block)];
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

/* Value `index` of a head's key or value at a position. */
static float stored_at(const page_tiles *page, bool is_key, int position, int index) {
    const uint8_t *tile = page->tiles + (size_t)(index / KV_TILE_SIDE) * kv_tile_bytes(page->type);
    const int column = index % KV_TILE_SIDE;
    const int at = is_key ? column * KV_TILE_SIDE + position : position * KV_TILE_SIDE + column;
    if (page->type == NUCLEO_KV_F16) return half_to_float(((const uint16_t *)tile)[at]);
    return (int8_t)tile[at] * half_to_float(((const uint16_t *)(tile + KV_TILE_VALUES))[position]);
}

static void score_keys(const page_tiles *keys, const float *queries, int rows, float *scores) {
    for (int row = 0; row < rows; row++) {
        for (int position = 0; position < KV_TILE_SIDE; position++) {
            float score = 0;
            for (int i = 0; i < keys->head_size; i++)
                score += queries[row * keys->head_size + i] * stored_at(keys, true, position, i);
            scores[row * KV_TILE_SIDE + position] = score;
        }
    }
}

static void sum_values(const page_tiles *values, const float *weights, int rows, float *sums) {
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < values->head_size; i++)
            for (int position = 0; position < values->positions; position++)
                sums[row * values->head_size + i] +=
                    weights[row * KV_TILE_SIDE + position] * stored_at(values, false, position, i);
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

static uint16_t to_int8s(const float *values, int8_t *integers) {
    float largest = 0;
    for (int i = 0; i < KV_TILE_SIDE; i++) largest = fmaxf(largest, fabsf(values[i]));
    const uint16_t half = float_to_half(largest / 127);
    const float scale = half_to_float(half), inverse = scale > 0 ? 1 / scale : 0;
    for (int i = 0; i < KV_TILE_SIDE; i++) integers[i] = (int8_t)lrintf(fminf(fmaxf(values[i] * inverse, -127), 127));
    return half;
}

static void add_tap(const float *taps, const uint16_t *halves, int count, float *sums) {
    for (int i = 0; i < count; i++) sums[i] += taps[i] * half_to_float(halves[i]);
}

static const page_kernels reference_page_kernels = {
    score_keys, exponentiate, sum_values, to_halves, to_int8s, hadamard, add_tap,
};

const kernel_family reference_kernels = {
    "reference", quantize, multiply, store_band, swiglu, gelu, &reference_page_kernels,
};
