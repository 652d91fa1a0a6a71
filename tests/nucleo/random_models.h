/* Random weights and models for the C tests. Every buffer has its exact size, so that ASan notices
 * any access past its end. The same seed gives the same bytes on every machine. */
#include <stdlib.h>
#include <string.h>

#include "half.h"
#include "pages.h"
#include "tiles.h"

enum { WIDTH = 256, VOCABULARY = 96, LAYERS = 2, HEADS = 4, KV_HEADS = 2, HEAD_SIZE = 64 };
enum { TOKENS = 37, PAGES = 2 };
/* Two models that start from these formats hold all of a decoder's between them. */
enum { FIRST_FORMAT = 0, MIDDLE_FORMAT = NUCLEO_Q8_BOUNDED / 2 };

static void *owned[512];
static size_t owned_count;

static inline void *allocate(size_t bytes) { return owned[owned_count++] = calloc(1, bytes); }

static inline void free_all(void) {
    while (owned_count) free(owned[--owned_count]);
}

static uint64_t random_state = 1;

static inline uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 32);
}

static inline float random_float(void) { return (float)random_bits() * 0x1p-31f - 1; }

static inline float *random_floats(size_t count, float middle, float spread) {
    float *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = middle + spread * random_float();
    return values;
}

static inline void write_scales(uint8_t *to, size_t bytes, float size) {
    for (size_t at = 0; at < bytes; at += 2) {
        uint16_t half = float_to_half(size * random_float());
        memcpy(to + at, &half, sizeof half);
    }
}

static inline void write_floats(int format, uint8_t *to, size_t bytes) {
    if (format == NUCLEO_F16) {
        write_scales(to, bytes, 0.1f);
        return;
    }
    /* A BF16 is the high half of a float. */
    const size_t size = (size_t)FORMATS[format].bits / 8;
    for (size_t at = 0; at < bytes; at += size) {
        const float value = 0.1f * random_float();
        memcpy(to + at, (const uint8_t *)&value + sizeof value - size, size);
    }
}

/* With `fill`, every integer is that byte: the worst case for sums that must not overflow. */
static inline nucleo_matrix random_matrix(int format, int rows, int columns, int fill) {
    nucleo_matrix matrix = {NULL, NULL, format, rows, columns};
    const size_t size = (size_t)rows / TILE_ROWS * tile_bytes(&matrix), header = header_bytes(format);
    const scale_form form = FORMATS[format].scales;
    uint8_t *at = allocate(size);
    matrix.tiles = at;
    if (form == NO_SCALES) {
        write_floats(format, at, size);
        return matrix;
    }
    for (size_t i = 0; i < size; i++) at[i] = (uint8_t)(fill ? (uint32_t)fill : random_bits());
    /* 16 integers of a quarter of the norm just reach it. */
    const int most = BOUNDED_NORM / 4;
    for (size_t i = 0; i < size && format == NUCLEO_Q8_BOUNDED; i++)
        at[i] = (uint8_t)(fill ? (fill & 0x80 ? -most : most) : (int8_t)at[i] * most / 128);
    const float scale = 0.3f / (float)(1 << level_bits(format));
    for (int block = 0; at < matrix.tiles + size; block++, at += block_bytes(format)) {
        if (form == F16_SCALES) {
            write_scales(at, scale_bytes(format), scale);
        } else if (form == POWER_SCALES) {
            for (int row = 0; row < TILE_ROWS; row++) at[row] = (uint8_t)(119 + random_bits() % 4);
        } else if (block % BLOCKS_PER_HEADER == 0) {
            write_scales(at, header, scale / (form == BYTE_SCALES ? 64 : 8));
            /* A row whose scales are all zero, and whose minimums are not. */
            memset(at + block / BLOCKS_PER_HEADER % TILE_ROWS * 2, 0, 2);
            at += header;
        }
    }
    return matrix;
}

/* Each matrix of a model takes the next of a decoder's formats. */
static inline nucleo_matrix next_matrix(int *format, int rows) {
    return random_matrix((*format)++ % NUCLEO_Q8_BOUNDED, rows, WIDTH, 0);
}

static inline nucleo_model random_model(int format) {
    nucleo_layer *layers = allocate(LAYERS * sizeof *layers);
    nucleo_rope *rope = allocate(sizeof *rope);
    for (nucleo_layer *layer = layers; layer < layers + LAYERS; layer++) {
        nucleo_mixer *mixer = &layer->mixer;
        nucleo_mlp *mlp = &layer->feed_forward.mlp;
        mixer->norm = layer->feed_forward.norm = random_floats(WIDTH, 1, 0.3f);
        const float *head_norm = layer > layers ? random_floats(HEAD_SIZE, 1, 0.3f) : NULL;
        mixer->attention = (nucleo_attention){rope, head_norm, head_norm, .scale = 0.125f};
        mixer->query = mixer->output = mlp->gate = next_matrix(&format, WIDTH);
        mlp->up = mlp->down = next_matrix(&format, WIDTH);
        mixer->key = next_matrix(&format, KV_HEADS * HEAD_SIZE);
        mixer->value = next_matrix(&format, KV_HEADS * HEAD_SIZE);
        mixer->query.bias = random_floats(WIDTH, 0, 0.5f);
    }
    const nucleo_matrix table = next_matrix(&format, VOCABULARY);
    const float *norm = random_floats(WIDTH, 1, 0.3f);
    *rope = (nucleo_rope){random_floats(HEAD_SIZE / 2, 0.5f, 0.5f), HEAD_SIZE, 1};
    return (nucleo_model){layers, rope, norm, table, table, LAYERS, 1, HEADS, KV_HEADS, HEAD_SIZE, 1e-5f, 1};
}

static inline nucleo_experts random_experts(void) {
    enum { EXPERTS = 5, HIDDEN = 32 };
    nucleo_mlp *mlps = allocate(EXPERTS * sizeof *mlps);
    for (nucleo_mlp *mlp = mlps; mlp < mlps + EXPERTS; mlp++) {
        mlp->gate = mlp->up = random_matrix(NUCLEO_Q4_0, HIDDEN, WIDTH, 0);
        mlp->down = random_matrix(NUCLEO_Q4_0, WIDTH, HIDDEN, 0);
    }
    void *router = allocate(head_bytes(NUCLEO_KV_F16, WIDTH));
    write_scales(router, head_bytes(NUCLEO_KV_F16, WIDTH), 0.1f);
    return (nucleo_experts){mlps, router, EXPERTS, 3, true};
}

/* A model with every part and option that `random_model` lacks. */
static inline nucleo_model random_hybrid(void) {
    nucleo_model model = random_model(NUCLEO_Q8_0);
    nucleo_layer *layers = (nucleo_layer *)model.layers;
    nucleo_mixer *attention = &layers[0].mixer, *convolution = &layers[1].mixer;
    ((nucleo_rope *)model.ropes)->rotated = 48;
    attention->attention = (nucleo_attention){model.ropes, model.final_norm, model.final_norm, true, 4, 0.2f};
    attention->output_norm = layers[0].feed_forward.output_norm = model.final_norm;
    layers[0].feed_forward.mlp.activation = NUCLEO_GELU;
    convolution->kind = NUCLEO_CONVOLUTION;
    convolution->key = convolution->value = convolution->output;
    convolution->convolution = (nucleo_convolution){random_floats(3 * WIDTH, 0, 0.5f), 3};
    layers[1].feed_forward.kind = NUCLEO_EXPERTS;
    layers[1].feed_forward.experts = random_experts();
    model.embedding_scale = 3;
    return model;
}

/* The logits after each token of one text, read `chunk` tokens at a time. */
static inline float *read_text(const nucleo_model *model, int kv_type, const char *kernels, int threads, int chunk) {
    size_t stride = 0;
    for (int layer = 0; layer < LAYERS; layer++) stride += layer_bytes(model, kv_type, &model->layers[layer].mixer);
    const nucleo_kv kv = {allocate(PAGES * stride), stride, kv_type, TOKENS};
    /* NaNs, which must never reach a result. */
    memset(kv.pages, 0xff, PAGES * stride);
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

enum { ENCODER_WIDTH = 96, ENCODER_HIDDEN = 160 };
/* One text crosses the boundary between two chunks of rows, and one fills its page exactly. */
enum { TEXTS = 5, TEXT_ROWS = 141, TEXT_VALUES = TEXT_ROWS * ENCODER_WIDTH };
static const int32_t text_lengths[TEXTS] = {1, 32, 70, 33, 5};

static inline nucleo_layer_norm random_layer_norm(void) {
    const float *weights = random_floats(ENCODER_WIDTH, 1, 0.3f);
    return (nucleo_layer_norm){weights, random_floats(ENCODER_WIDTH, 0, 0.3f)};
}

static inline nucleo_encoder_model random_encoder(void) {
    const int format = NUCLEO_Q8_BOUNDED;
    nucleo_encoder_layer *layers = allocate(LAYERS * sizeof *layers);
    for (nucleo_encoder_layer *layer = layers; layer < layers + LAYERS; layer++) {
        layer->attention_norm = layer->ffn_norm = random_layer_norm();
        layer->attention_smoothing = layer->down_smoothing = random_floats(ENCODER_HIDDEN, 1, 0.5f);
        layer->output_smoothing = layer->up_smoothing = random_floats(ENCODER_WIDTH, 1, 0.5f);
        layer->query = layer->output = random_matrix(format, ENCODER_WIDTH, ENCODER_WIDTH, 0);
        layer->key = layer->value = random_matrix(format, ENCODER_WIDTH, ENCODER_WIDTH, 0);
        layer->up = random_matrix(format, ENCODER_HIDDEN, ENCODER_WIDTH, 0);
        layer->down = random_matrix(format, ENCODER_WIDTH, ENCODER_HIDDEN, 0);
        layer->value.bias = layer->up.bias = random_floats(ENCODER_HIDDEN, 0, 0.5f);
    }
    return (nucleo_encoder_model){layers, random_layer_norm(), LAYERS, ENCODER_WIDTH / 32, 32, TEXT_ROWS, TEXTS, 0, 1e-5f};
}

/* The output for the texts whose embeddings are `input`, encoded `at_once` texts in each call. */
static inline float *encode_texts(const nucleo_encoder_model *model, const char *kernels, int threads,
                                  const float *input, int at_once) {
    float *states = memcpy(allocate(TEXT_VALUES * sizeof *states), input, TEXT_VALUES * sizeof *states);
    nucleo_encoder *encoder = nucleo_encoder_open(model, kernels, threads);
    for (int text = 0, row = 0; text < TEXTS; row += text_lengths[text++])
        if (text % at_once == 0)
            nucleo_encode(encoder, states + row * ENCODER_WIDTH, text_lengths + text, TEXTS - text < at_once ? TEXTS - text : at_once);
    nucleo_encoder_close(encoder);
    return states;
}
