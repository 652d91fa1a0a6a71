/* Opens and closes an engine. All the memory that a step needs is set aside here. */
#include "engine.h"

#include <stdlib.h>

enum { ALIGNMENT = 64 };

static void *allocate(size_t count, size_t size, bool *failed) {
    void *memory = aligned_alloc(ALIGNMENT, (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    *failed |= !memory;
    return memory;
}

static float *allocate_lines(int width, bool *failed) {
    return allocate(NUCLEO_MAX_ROWS * (size_t)width, sizeof(float), failed);
}

static activation_block *allocate_blocks(int width, bool *failed) {
    return allocate(NUCLEO_MAX_ROWS * (size_t)width / BLOCK_COLUMNS, sizeof(activation_block), failed);
}

nucleo_engine *nucleo_open(const nucleo_model *model, const nucleo_kv *kv, const char *kernels,
                           int32_t threads) {
    nucleo_engine *engine = malloc(sizeof *engine);
    if (!engine) return NULL;
    const nucleo_layer *layer = model->layers; /* All have its shape. */
    int width = model->embedding.columns, query_width = layer->query.rows;
    size_t scratch_floats = attention_scratch_floats(model, kv->max_positions);
    bool failed = false;
    *engine = (nucleo_engine){
        .model = *model,
        .kv = *kv,
        .kernels = find_kernels(kernels),
        .crew = team_start(threads),
        .threads = threads,
        .scratch_floats = scratch_floats,
    };
    engine->residual = allocate_lines(width, &failed);
    engine->spare_residual = allocate_lines(width, &failed);
    engine->queries = allocate_lines(query_width, &failed);
    engine->keys = allocate_lines(layer->key.rows, &failed);
    engine->values = allocate_lines(layer->value.rows, &failed);
    engine->rotations = allocate_lines(model->head_size, &failed);
    engine->input = allocate_blocks(width > query_width ? width : query_width, &failed);
    engine->hidden = allocate_blocks(layer->gate.rows, &failed);
    engine->attention_scratch = allocate((size_t)threads * scratch_floats, sizeof(float), &failed);
    if (failed || !engine->kernels || !engine->crew) {
        nucleo_close(engine);
        return NULL;
    }
    return engine;
}

void nucleo_close(nucleo_engine *engine) {
    team_stop(engine->crew);
    void *owned[] = {
        engine->residual, engine->spare_residual, engine->queries, engine->keys, engine->values,
        engine->rotations, engine->input, engine->hidden, engine->attention_scratch, engine,
    };
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}
