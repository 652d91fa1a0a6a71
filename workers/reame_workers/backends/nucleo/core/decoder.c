/* The forward pass of a llama-family model. All its memory is allocated when it is opened. */
#include <stdlib.h>
#include <string.h>

#include "attention.h"
#include "norm.h"
#include "projection.h"
#include "rope.h"

struct nucleo_engine {
    nucleo_model model;
    nucleo_kv kv;
    compute cpu;

    /* The batch's rows. In the last layer, only those that want logits remain. */
    nucleo_row rows[NUCLEO_MAX_ROWS];
    int row_count;
    const int32_t *page_ids;

    /* Each of these has a line for every row. */
    float *residual, *spare_residual, *queries, *keys, *values, *rotations;
    /* The hidden layer has its own buffer, because it is written while the input is read. */
    activation_block *input, *hidden;
    attention_scratch scratch;
};

nucleo_engine *nucleo_open(const nucleo_model *model, const nucleo_kv *kv, const char *kernels,
                           int32_t threads) {
    nucleo_engine *engine = malloc(sizeof *engine);
    if (!engine) return NULL;
    *engine = (nucleo_engine){.model = *model, .kv = *kv, .cpu = compute_open(kernels, threads)};
    compute *cpu = &engine->cpu;
    const nucleo_layer *layer = model->layers; /* All layers have the same shape. */
    const int width = model->embedding.columns, query_width = layer->query.rows;
    engine->residual = allocate_rows(cpu, width);
    engine->spare_residual = allocate_rows(cpu, width);
    engine->queries = allocate_rows(cpu, query_width);
    engine->keys = allocate_rows(cpu, layer->key.rows);
    engine->values = allocate_rows(cpu, layer->value.rows);
    engine->rotations = allocate_rows(cpu, model->head_size);
    engine->input = allocate_blocks(cpu, width > query_width ? width : query_width);
    engine->hidden = allocate_blocks(cpu, layer->gate.rows);
    engine->scratch = allocate_attention_scratch(cpu, model->head_size, kv->max_positions);
    if (!cpu->failed) return engine;
    nucleo_close(engine);
    return NULL;
}

void nucleo_close(nucleo_engine *engine) {
    compute_close(&engine->cpu);
    free(engine);
}

static void embed_row(const void *job, int row, int thread) {
    (void)thread;
    const nucleo_engine *engine = job;
    const nucleo_matrix *table = &engine->model.embedding;
    float *line = engine->residual + row * table->columns;
    for (int block = 0; block < table->columns / BLOCK_COLUMNS; block++)
        weights_at(table, engine->rows[row].token, block, line + block * BLOCK_COLUMNS);
}

static void set_rotations(const nucleo_engine *engine) {
    const nucleo_model *model = &engine->model;
    for (int row = 0; row < engine->row_count; row++)
        rope_angles(model->rope_frequencies, model->rope_magnitude, model->head_size,
                    engine->rows[row].position, engine->rotations + row * model->head_size);
}

/* Drops the rows that want no logits. */
static void keep_outputs(nucleo_engine *engine, const nucleo_batch *batch) {
    size_t width = (size_t)engine->model.embedding.columns;
    float *kept = engine->spare_residual;
    for (int i = 0; i < batch->output_count; i++) {
        size_t row = (size_t)batch->outputs[i];
        memcpy(kept + (size_t)i * width, engine->residual + row * width, width * sizeof *kept);
        engine->rows[i] = batch->rows[row];
    }
    engine->spare_residual = engine->residual;
    engine->residual = kept;
    engine->row_count = batch->output_count;
    set_rotations(engine);
}

static activations normalized_residual(const nucleo_engine *engine, const float *weights) {
    const activations input = {engine->input, engine->row_count, engine->model.embedding.columns, false};
    rms_norm(&engine->cpu, engine->residual, weights, engine->model.norm_epsilon, input);
    return input;
}

static attention attention_of(const nucleo_engine *engine, int index) {
    const nucleo_model *model = &engine->model;
    const size_t layer_values = (size_t)model->kv_heads * 2 * NUCLEO_PAGE_TOKENS * (size_t)model->head_size;
    return (attention){
        .heads = model->heads,
        .kv_heads = model->kv_heads,
        .head_size = model->head_size,
        .pages = engine->kv.pages + (size_t)index * layer_values,
        .page_stride = engine->kv.page_stride,
        .page_ids = engine->page_ids,
        .rows = engine->rows,
        .row_count = engine->row_count,
        .rotations = engine->rotations,
        .query_norm = model->layers[index].query_norm,
        .key_norm = model->layers[index].key_norm,
        .norm_epsilon = model->norm_epsilon,
        .scratch = engine->scratch,
    };
}

/* Computes a layer's queries, or computes and stores its keys and values, or does both. */
static void start_layer(const nucleo_engine *engine, int index, bool queries, bool kv) {
    const nucleo_layer *layer = &engine->model.layers[index];
    const projection all[] = {
        {&layer->query, engine->queries, false},
        {&layer->key, engine->keys, false},
        {&layer->value, engine->values, false},
    };
    const activations input = normalized_residual(engine, layer->attention_norm);
    project(&engine->cpu, input, queries ? all : all + 1, queries + 2 * kv);
    const attention heads = attention_of(engine, index);
    if (kv) store_kv(&engine->cpu, &heads, engine->keys, engine->values);
}

/* Runs attention and then the feed-forward network, and adds each result to the residual. */
static void finish_layer(const nucleo_engine *engine, int index) {
    const compute *cpu = &engine->cpu;
    const nucleo_layer *layer = &engine->model.layers[index];
    const attention heads = attention_of(engine, index);
    const activations attended = {engine->input, engine->row_count, layer->output.columns, false};
    attend(cpu, &heads, engine->queries, attended);
    project(cpu, attended, &(projection){&layer->output, engine->residual, true}, 1);

    const activations hidden = {engine->hidden, engine->row_count, layer->up.rows, false};
    project_swiglu(cpu, normalized_residual(engine, layer->ffn_norm), &layer->gate, &layer->up, hidden);
    project(cpu, hidden, &(projection){&layer->down, engine->residual, true}, 1);
}

void nucleo_step(nucleo_engine *engine, const nucleo_batch *batch) {
    const nucleo_model *model = &engine->model;
    const int last = model->layer_count - 1;
    memcpy(engine->rows, batch->rows, (size_t)batch->row_count * sizeof *batch->rows);
    engine->row_count = batch->row_count;
    engine->page_ids = batch->page_ids;
    set_rotations(engine);
    pool_run(engine->cpu.pool, embed_row, engine, engine->row_count);

    for (int index = 0; index < last; index++) {
        start_layer(engine, index, true, true);
        finish_layer(engine, index);
    }

    /* A row that wants no logits needs only its keys and values from the last layer. */
    start_layer(engine, last, false, true);
    if (batch->output_count == 0) return;
    keep_outputs(engine, batch);
    start_layer(engine, last, true, false);
    finish_layer(engine, last);

    const projection head = {&model->head, batch->logits, false};
    const activations input = normalized_residual(engine, model->final_norm);
    if (batch->wanted_bands) {
        project_bands(&engine->cpu, input, head, batch->wanted_bands, batch->wanted_band_count);
    } else {
        project(&engine->cpu, input, &head, 1);
    }
}
