/* Checks every family of kernels that this CPU runs against the plain C one, on random weights of
 * every format, and checks batch invariance. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "random_models.h"

enum { MOST_ROWS = 19, BLOCKS = 2 * BLOCKS_PER_HEADER };

static const char *family;
static int format;

static void require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s kernels, format %d: %s\n", family, format, what);
    exit(1);
}

static double relative_error(const float *found, const float *expected, size_t count) {
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow((double)found[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    return sqrt(error / size);
}

/* Also requires that a block is the nearest to its values, with a step no larger than dot_pairs.h needs. */
static activation_block quantize(const float *values) {
    const kernel_family *kernels = find_kernels(family);
    const bool bounded = format == NUCLEO_Q8_BOUNDED;
    activation_block block;
    float largest = 0;
    if (bounded) {
        /* The transform is its own inverse, so the block has the pattern of the values. */
        float transformed[BLOCK_COLUMNS], factors[BLOCK_COLUMNS];
        for (int i = 0; i < BLOCK_COLUMNS; i++) factors[i] = 1.0f / BLOCK_COLUMNS;
        reference_kernels.pages->hadamard(memcpy(transformed, values, sizeof transformed));
        kernels->quantize(transformed, 0, 1, factors, &block);
    } else {
        kernels->quantize(values, 0, 1, NULL, &block);
    }
    for (int i = 0; i < BLOCK_COLUMNS; i++) {
        require(fabsf(block.integers[i] * block.scale - values[i]) <= 0.501f * block.scale, "an activation is wrong");
        largest = fmaxf(largest, fabsf(values[i]));
    }
    require(block.scale * 127 <= largest * (bounded ? 2.85f : 1.001f), "a scale is too large");
    return block;
}

static void multiply(const kernel_family *kernels, const nucleo_matrix *matrix,
                     activation_block blocks[][BLOCKS], int rows, float *products) {
    activation_block *activations = malloc((size_t)rows * sizeof *blocks);
    for (int row = 0; row < rows; row++)
        for (int block = 0; block < BLOCKS; block++)
            activations[activation_index(rows, row, block)] = blocks[row][block];
    kernels->multiply(matrix, 1, activations, rows, products);
    free(activations);
}

/* The rows are random, except that the first four have the patterns that give the largest sums. */
static void check_multiply(int fill) {
    static const float patterns[][2] = {{1, 1}, {-1, -1}, {1, 0}, {-1, 0.3f}};
    static activation_block blocks[MOST_ROWS][BLOCKS];
    for (int row = 0; row < MOST_ROWS; row++) {
        for (int block = 0; block < BLOCKS; block++) {
            float values[BLOCK_COLUMNS];
            for (int i = 0; i < BLOCK_COLUMNS; i++) values[i] = row < 4 ? patterns[row][i % 2] : random_float();
            blocks[row][block] = quantize(values);
        }
    }
    const nucleo_matrix matrix = random_matrix(format, 2 * BAND_ROWS, BLOCKS * BLOCK_COLUMNS, fill);
    float all[MOST_ROWS * BAND_ROWS], found[MOST_ROWS * BAND_ROWS];
    multiply(&reference_kernels, &matrix, blocks, MOST_ROWS, found);
    multiply(find_kernels(family), &matrix, blocks, MOST_ROWS, all);
    require(relative_error(all, found, MOST_ROWS * BAND_ROWS) < 1e-4, "a product is wrong");
    for (int rows = 1; rows < MOST_ROWS; rows += fill ? 6 : rows / 5 + 1) {
        const int first = fill ? 0 : MOST_ROWS - rows;
        multiply(find_kernels(family), &matrix, blocks + first, rows, found);
        require(!memcmp(found, all + first * BAND_ROWS, (size_t)rows * BAND_ROWS * sizeof *all),
                "the rows changed a bit");
    }
}

static void check_steps(const nucleo_model *model, int kv_type, const float *expected) {
    const float *whole = read_text(model, kv_type, family, 1, TOKENS);
    /* Loose, since a last bit can flip the rounding of an activation. */
    require(relative_error(whole, expected, TOKENS * VOCABULARY) < 0.05, "the logits are wrong");
    for (int threads = 2; threads <= 3; threads++) {
        const float *pieces = read_text(model, kv_type, family, threads, threads == 2 ? 1 : 11);
        require(!memcmp(whole, pieces, TOKENS * VOCABULARY * sizeof *whole), "the batch changed a bit");
    }
}

static void check_encoder(nucleo_encoder_model model, const float *input, const float *expected) {
    const float *together = encode_texts(&model, family, 1, input, TEXTS);
    require(relative_error(together, expected, TEXT_VALUES) < 0.02, "the encoder is wrong");
    const float *alone = encode_texts(&model, family, 3, input, 1);
    require(!memcmp(together, alone, TEXT_VALUES * sizeof *alone), "the other texts changed a bit");
    model.first_rows_only = true;
    const float *firsts = encode_texts(&model, family, 2, input, TEXTS);
    for (int text = 0, row = 0; text < TEXTS; row += text_lengths[text++])
        require(!memcmp(firsts + text * ENCODER_WIDTH, together + row * ENCODER_WIDTH, ENCODER_WIDTH * sizeof *firsts),
                "a first row is wrong");
}

static void check_floats(void) {
    const kernel_family *both[] = {find_kernels(family), &reference_kernels};
    float *scores = random_floats(64, 0, 9), *gates = random_floats(BAND_ROWS, 0, 9);
    const float extremes[16] = {0, 1e-8f, 3e-6f, -6.1e-5f, 1.00048828125f, 2047.7f, 65519, -1e30f, INFINITY};
    scores[5] = -INFINITY;
    gates[0] = -200, gates[1] = 200;
    float weights[2][64], gated[2][BAND_ROWS], activated[2][BAND_ROWS], totals[2];
    uint16_t halves[2][16], scales[2];
    int8_t integers[2][KV_TILE_SIDE];
    for (int i = 0; i < 2; i++) {
        memcpy(weights[i], scores, sizeof weights[i]);
        memcpy(gated[i], gates, sizeof gated[i]);
        totals[i] = both[i]->pages->exponentiate(weights[i], 32, 2);
        both[i]->swiglu(gated[i], scores + 16);
        both[i]->gelu(memcpy(activated[i], gates, sizeof activated[i]));
        both[i]->pages->to_halves(extremes, halves[i], 16);
        scales[i] = both[i]->pages->to_int8s(gates, integers[i]);
    }
    require(relative_error(weights[0], weights[1], 64) < 1e-6 && weights[0][5] == 0, "a weight is wrong");
    require(relative_error(totals, totals + 1, 1) < 1e-6, "the sum of the weights is wrong");
    require(relative_error(gated[0], gated[1], BAND_ROWS) < 1e-6, "a gate is wrong");
    require(relative_error(activated[0], activated[1], BAND_ROWS) < 1e-6, "a GELU is wrong");
    require(!memcmp(halves[0], halves[1], sizeof halves[0]), "an f16 is wrong");
    require(scales[0] == scales[1] && !memcmp(integers[0], integers[1], sizeof integers[0]), "8-bit KV is wrong");
}

int main(void) {
    for (int index = 0; strcmp(family = nucleo_kernels(index), "reference"); index++) {
        for (format = 0; format < NUCLEO_FORMATS; format++) {
            check_multiply(0);
            check_multiply(0xff);
            check_multiply(0x7f);
            /* In MXFP4, both halves of 0x80 are zero. */
            if (format != NUCLEO_MXFP4) check_multiply(0x80);
            printf("%s %d\n", family, format);
        }
        check_floats();
        free_all();
    }
    for (format = FIRST_FORMAT; format <= MIDDLE_FORMAT; format += MIDDLE_FORMAT) {
        const nucleo_model model = random_model(format);
        const float *expected = read_text(&model, NUCLEO_KV_F16, "reference", 2, TOKENS);
        for (int index = 0; strcmp(family = nucleo_kernels(index), "reference"); index++)
            check_steps(&model, NUCLEO_KV_F16, expected);
    }
    const nucleo_model hybrid = random_hybrid();
    const float *logits = read_text(&hybrid, NUCLEO_KV_Q8_0, "reference", 2, TOKENS);
    for (int index = 0; strcmp(family = nucleo_kernels(index), "reference"); index++)
        check_steps(&hybrid, NUCLEO_KV_Q8_0, logits);
    const nucleo_encoder_model encoder = random_encoder();
    const float *input = random_floats(TEXT_VALUES, 0, 1);
    const float *expected = encode_texts(&encoder, "reference", 2, input, 2);
    for (int index = 0; strcmp(family = nucleo_kernels(index), "reference"); index++)
        check_encoder(encoder, input, expected);
    free_all();
    return 0;
}
