/* Checks every family of kernels that this CPU runs against the plain C one, on random weights of
 * every format, and checks batch invariance. Every buffer has its exact size, for ASan's sake. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "half.h"
#include "kernels.h"

enum { WIDTH = 256, VOCABULARY = 96, LAYERS = 2, HEADS = 4, KV_HEADS = 2, HEAD_SIZE = 64 };
enum { TOKENS = 37, PAGES = 2, FORMATS = 6, MOST_ROWS = 27 };

static const char *family;
static int format;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s kernels, format %d: %s\n", family, format, what);
    exit(1);
}

static void *owned[256];
static size_t owned_count;

static void *allocate(size_t bytes) { return owned[owned_count++] = calloc(1, bytes); }

static uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static float random_float(void) { return (float)random_bits() * 0x1p-31f - 1; }

static float *random_floats(size_t count, float middle, float spread) {
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = middle + spread * random_float();
    return values;
}

static void write_scales(uint8_t *to, size_t bytes, float size) {
    for (size_t at = 0; at < bytes; at += 2) {
        uint16_t half = float_to_half(size * random_float());
        memcpy(to + at, &half, sizeof half);
    }
}

/* With `fill`, every integer is that byte: the worst case for sums that must not overflow. */
static nucleo_matrix random_matrix(int rows, int columns, int fill) {
    nucleo_matrix matrix = {NULL, NULL, format, rows, columns};
    size_t size = (size_t)rows / TILE_ROWS * tile_bytes(&matrix), header = header_bytes(format);
    uint8_t *at = allocate(size);
    matrix.tiles = at;
    for (size_t i = 0; i < size; i++) at[i] = (uint8_t)(fill ? (uint32_t)fill : random_bits());
    float scale = 0.3f / (float)(1 << bits_of(format));
    for (int block = 0; at < matrix.tiles + size; block++, at += block_bytes(format)) {
        if (!header) {
            write_scales(at, SCALE_BYTES, scale);
        } else if (block % BLOCKS_PER_HEADER == 0) {
            write_scales(at, header, scale / 64);
            at += header;
        }
    }
    return matrix;
}

static double relative_error(const float *found, const float *expected, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow((double)found[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return sqrt(error / size);
}

static void multiply(const kernel_family *kernels, const nucleo_matrix *matrix, const float *values,
                     int rows, float *products) {
    const int blocks = matrix->columns / BLOCK_COLUMNS;
    activation_block *activations = malloc((size_t)(rows * blocks) * sizeof *activations);
    for (int i = 0; i < rows * blocks; i++) {
        size_t place = activation_index(kernels->group_rows, rows, blocks, i / blocks, i % blocks);
        kernels->quantize(values + i * BLOCK_COLUMNS, activations + place);
    }
    kernels->multiply(matrix, 1, activations, rows, products);
    free(activations);
}

static void check_multiply(int fill, float middle, float spread) {
    const nucleo_matrix matrix = random_matrix(2 * BAND_ROWS, 2 * WIDTH, fill);
    const float *values = random_floats(MOST_ROWS * 2 * WIDTH, middle, spread);
    float found[MOST_ROWS * BAND_ROWS], expected[MOST_ROWS * BAND_ROWS];
    multiply(&reference_kernels, &matrix, values, MOST_ROWS, expected);
    for (int rows = 1; rows <= MOST_ROWS; rows++) {
        multiply(find_kernels(family), &matrix, values, rows, found);
        require(relative_error(found, expected, (size_t)rows * BAND_ROWS) < 1e-4, "a product is wrong");
    }
}

static nucleo_model random_model(void) {
    nucleo_layer *layers = allocate(LAYERS * sizeof *layers);
    for (nucleo_layer *layer = layers; layer < layers + LAYERS; layer++) {
        layer->attention_norm = layer->ffn_norm = random_floats(WIDTH, 1, 0.3f);
        layer->query_norm = layer->key_norm = layer > layers ? random_floats(HEAD_SIZE, 1, 0.3f) : NULL;
        layer->query = layer->output = layer->gate = random_matrix(WIDTH, WIDTH, 0);
        layer->up = layer->down = random_matrix(WIDTH, WIDTH, 0);
        layer->key = random_matrix(KV_HEADS * HEAD_SIZE, WIDTH, 0);
        layer->value = random_matrix(KV_HEADS * HEAD_SIZE, WIDTH, 0);
        layer->query.bias = random_floats(WIDTH, 0, 0.5f);
    }
    const nucleo_matrix table = random_matrix(VOCABULARY, WIDTH, 0);
    const float *norm = random_floats(WIDTH, 1, 0.3f), *turns = random_floats(HEAD_SIZE / 2, 0.5f, 0.5f);
    return (nucleo_model){layers, norm, turns, table, table, LAYERS, HEADS, KV_HEADS, HEAD_SIZE, 1e-5f, 1};
}

/* The logits after each token of one text, read `chunk` tokens at a time. */
static float *read_text(const nucleo_model *model, const char *kernels, int threads, int chunk) {
    const size_t stride = LAYERS * KV_HEADS * 2 * HEAD_SIZE * NUCLEO_PAGE_TOKENS;
    const nucleo_kv kv = {allocate(PAGES * stride * sizeof(uint16_t)), stride, TOKENS};
    memset(kv.pages, 0xff, PAGES * stride * sizeof(uint16_t)); /* NaNs, which nothing may let in. */
    const int32_t page_ids[PAGES] = {1, 0};
    float *logits = allocate(TOKENS * VOCABULARY * sizeof *logits);
    nucleo_engine *engine = nucleo_open(model, &kv, kernels, threads);
    for (int first = 0; first < TOKENS; first += chunk) {
        const int count = TOKENS - first < chunk ? TOKENS - first : chunk;
        nucleo_row rows[TOKENS];
        int32_t outputs[TOKENS];
        for (int i = 0; i < count; i++) {
            rows[i] = (nucleo_row){(first + i) * 7 % VOCABULARY, first + i, 0};
            outputs[i] = i;
        }
        const int32_t bands[] = {2, 0, 1};
        nucleo_step(engine, &(nucleo_batch){rows, page_ids, outputs, first % 2 ? bands : NULL, logits + first * VOCABULARY, count, count, 3});
    }
    nucleo_close(engine);
    return logits;
}

static void check_steps(const nucleo_model *model, const float *expected) {
    const float *whole = read_text(model, family, 1, TOKENS);
    /* Loose, since a last bit can flip the rounding of an activation. */
    require(relative_error(whole, expected, TOKENS * VOCABULARY) < 0.05, "the logits are wrong");
    for (int threads = 2; threads <= 3; threads++) {
        const float *pieces = read_text(model, family, threads, threads == 2 ? 1 : 11);
        require(!memcmp(whole, pieces, TOKENS * VOCABULARY * sizeof *whole), "the batch changed a bit");
    }
}

static void check_floats(void) {
    const kernel_family *both[] = {find_kernels(family), &reference_kernels};
    float *scores = random_floats(64, 0, 9), *gates = random_floats(BAND_ROWS, 0, 9);
    const float extremes[16] = {0, 1e-8f, 3e-6f, -6.1e-5f, 1.00048828125f, 2047.7f, 65519, -1e30f, INFINITY};
    scores[5] = -INFINITY;
    gates[0] = -200, gates[1] = 200;
    float weights[2][64], gated[2][BAND_ROWS], totals[2];
    uint16_t halves[2][16];
    for (int i = 0; i < 2; i++) {
        memcpy(weights[i], scores, sizeof weights[i]);
        memcpy(gated[i], gates, sizeof gated[i]);
        totals[i] = both[i]->exponentiate(weights[i], 32, 2);
        both[i]->gate(gated[i], scores + 16);
        both[i]->to_halves(extremes, halves[i], 16);
    }
    require(relative_error(weights[0], weights[1], 64) < 1e-6 && weights[0][5] == 0, "a weight is wrong");
    require(relative_error(totals, totals + 1, 1) < 1e-6, "the sum of the weights is wrong");
    require(relative_error(gated[0], gated[1], BAND_ROWS) < 1e-6, "a gate is wrong");
    require(!memcmp(halves[0], halves[1], sizeof halves[0]), "an f16 is wrong");
}

int main(void) {
    for (format = 0; format < FORMATS; format++) {
        const nucleo_model model = random_model();
        const float *expected = read_text(&model, "reference", 2, TOKENS);
        for (int index = 0; strcmp(family = nucleo_kernels(index), "reference"); index++) {
            check_multiply(0, 0, 1);
            check_multiply(0xff, 1, 0);
            check_multiply(0x80, -1, 0);
            check_floats();
            check_steps(&model, expected);
            printf("%s %d\n", family, format);
        }
        while (owned_count) free(owned[--owned_count]);
    }
    return 0;
}
