/* The forward pass. */
#include <string.h>

#include "engine.h"

static void embed_row(const void *job, int row, int thread) {
    (void)thread;
    const nucleo_engine *engine = job;
    const nucleo_matrix *table = &engine->model.embedding;
    float *line = engine->residual + row * table->columns;
    for (int block = 0; block < table->columns / BLOCK_COLUMNS; block++)
        weights_at(table, engine->rows[row].token, block, line + block * BLOCK_COLUMNS);
}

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

/* The queries, the keys and values, or all three. */
static void project_heads(nucleo_engine *engine, const nucleo_layer *layer, bool queries, bool kv) {
    const projection all[] = {
        {&layer->query, engine->queries, false},
        {&layer->key, engine->keys, false},
        {&layer->value, engine->values, false},
    };
    normalize(engine, layer->attention_norm);
    project(engine, engine->input, queries ? all : all + 1, queries + 2 * kv);
}

/* From the queries on: attention and the feed-forward, each added to the residual. */
static void finish_layer(nucleo_engine *engine, int index) {
    const nucleo_layer *layer = &engine->model.layers[index];
    attend(engine, index);
    project(engine, engine->input, &(projection){&layer->output, engine->residual, true}, 1);
    normalize(engine, layer->ffn_norm);
    expand(engine, layer);
    project(engine, engine->hidden, &(projection){&layer->down, engine->residual, true}, 1);
}

void nucleo_step(nucleo_engine *engine, const nucleo_batch *batch) {
    const nucleo_model *model = &engine->model;
    const int last = model->layer_count - 1;
    memcpy(engine->rows, batch->rows, (size_t)batch->row_count * sizeof *batch->rows);
    engine->row_count = batch->row_count;
    engine->page_ids = batch->page_ids;
    set_rotations(engine);
    team_run(engine->crew, embed_row, engine, engine->row_count);

    for (int index = 0; index < last; index++) {
        project_heads(engine, &model->layers[index], true, true);
        store_kv(engine, index);
        finish_layer(engine, index);
    }

    /* Of a row that wants no logits, nobody will read more than the last layer's KV. */
    project_heads(engine, &model->layers[last], false, true);
    store_kv(engine, last);
    if (batch->output_count == 0) return;
    keep_outputs(engine, batch);
    project_heads(engine, &model->layers[last], true, false);
    finish_layer(engine, last);

    const projection head = {&model->head, batch->logits, false};
    normalize(engine, model->final_norm);
    if (batch->wanted_bands) {
        project_bands(engine, head, batch->wanted_bands, batch->wanted_band_count);
    } else {
        project(engine, engine->input, &head, 1);
    }
}
