/* The forward pass of a language model. All its memory is allocated when it is opened. */
#include <stdlib.h>
#include <string.h>

#include "attention.h"
#include "convolution.h"
#include "experts.h"
#include "norm.h"
#include "projection.h"
#include "rope.h"

struct nucleo_engine {
    nucleo_model model;
    nucleo_kv kv;
    compute cpu;

    /* The batch's rows. In the last layer, only those that want logits remain. */
    nucleo_row rows[NUCLEO_MAX_ROWS];
    paged_rows batch;

    /* Each of these has a line for every row. `spare` has the shape of the residual. */
    float *residual, *spare, *queries, *keys, *values;
    float *rotations; /* [rope][NUCLEO_MAX_ROWS * head_size] */
    /* The hidden layer has its own buffer, because it is written while the input is read. */
    activation_block *input, *hidden;
    attention_scratch attention_scratch;
    expert_scratch *expert_scratch;
};

static int larger(int a, int b) { return a > b ? a : b; }

/* Each buffer suits the layer that needs most of it. */
static void allocate_buffers(nucleo_engine *engine) {
    const nucleo_model *model = &engine->model;
    const int width = model->embedding.columns;
    int query_width = 0, key_width = 0, hidden = 0, used_experts = 0;
    for (const nucleo_layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        const nucleo_feed_forward *part = &layer->feed_forward;
        query_width = larger(query_width, layer->mixer.query.rows);
        key_width = larger(key_width, layer->mixer.key.rows);
        hidden = larger(hidden, (part->kind == NUCLEO_EXPERTS ? part->experts.mlps : &part->mlp)->up.rows);
        if (part->kind == NUCLEO_EXPERTS) used_experts = larger(used_experts, part->experts.used);
    }
    compute *cpu = &engine->cpu;
    engine->residual = allocate_rows(cpu, width);
    engine->spare = allocate_rows(cpu, width);
    engine->queries = allocate_rows(cpu, query_width);
    engine->keys = allocate_rows(cpu, key_width);
    engine->values = allocate_rows(cpu, key_width);
    engine->rotations = allocate_rows(cpu, model->rope_count * model->head_size);
    engine->input = allocate_blocks(cpu, larger(width, query_width));
    engine->hidden = allocate_blocks(cpu, hidden);
    engine->attention_scratch = allocate_attention_scratch(cpu, model->head_size, engine->kv.max_positions);
    if (used_experts) engine->expert_scratch = allocate_expert_scratch(cpu, width, hidden, used_experts);
}

nucleo_engine *nucleo_open(const nucleo_model *model, const nucleo_kv *kv, const char *kernels,
                           int32_t threads) {
    nucleo_engine *engine = malloc(sizeof *engine);
    if (!engine) return NULL;
    *engine = (nucleo_engine){.model = *model, .kv = *kv, .cpu = compute_open(kernels, threads)};
    allocate_buffers(engine);
    if (!engine->cpu.failed) return engine;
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
    for (int i = 0; i < table->columns; i++) line[i] *= engine->model.embedding_scale;
}

static float *rotations_of(const nucleo_engine *engine, const nucleo_rope *rope) {
    return engine->rotations + (rope - engine->model.ropes) * NUCLEO_MAX_ROWS * engine->model.head_size;
}

static void set_rotations(const nucleo_engine *engine) {
    const nucleo_model *model = &engine->model;
    for (const nucleo_rope *rope = model->ropes; rope < model->ropes + model->rope_count; rope++)
        for (int row = 0; row < engine->batch.row_count; row++)
            rope_angles(rope->frequencies, rope->magnitude, rope->rotated, engine->rows[row].position,
                        rotations_of(engine, rope) + row * rope->rotated);
}

/* Drops the rows that want no logits. */
static void keep_outputs(nucleo_engine *engine, const nucleo_batch *batch) {
    size_t width = (size_t)engine->model.embedding.columns;
    float *kept = engine->spare;
    for (int i = 0; i < batch->output_count; i++) {
        size_t row = (size_t)batch->outputs[i];
        memcpy(kept + (size_t)i * width, engine->residual + row * width, width * sizeof *kept);
        engine->rows[i] = batch->rows[row];
    }
    engine->spare = engine->residual;
    engine->residual = kept;
    engine->batch.row_count = batch->output_count;
    set_rotations(engine);
}

static activations normalized_residual(const nucleo_engine *engine, const float *weights) {
    const activations input = {engine->input, engine->batch.row_count, engine->model.embedding.columns, NULL};
    rms_norm(&engine->cpu, engine->residual, weights, engine->model.norm_epsilon, input);
    return input;
}

static void normalize(const nucleo_engine *engine, const float *values, const float *weights, float_rows out) {
    rms_norm_floats(&engine->cpu, values, weights, engine->model.norm_epsilon, out);
}

static float_rows lines_of(const nucleo_engine *engine, float *values, int columns, bool adds) {
    return (float_rows){values, engine->batch.row_count, columns, adds};
}

/* A part adds its output to the residual, unless that output must first be normalized. */
static float *output_of(const nucleo_engine *engine, const float *output_norm) {
    return output_norm ? engine->spare : engine->residual;
}

static void finish_output(const nucleo_engine *engine, const float *output_norm) {
    const float_rows residual = lines_of(engine, engine->residual, engine->model.embedding.columns, true);
    if (output_norm) normalize(engine, engine->spare, output_norm, residual);
}

static attention attention_of(const nucleo_engine *engine, const nucleo_attention *part) {
    const nucleo_model *model = &engine->model;
    return (attention){
        .batch = engine->batch,
        .kv_type = engine->kv.type,
        .heads = model->heads,
        .kv_heads = model->kv_heads,
        .head_size = model->head_size,
        .scale = part->scale,
        .window = part->window,
        .rotations = part->rope ? rotations_of(engine, part->rope) : NULL,
        .rotated = part->rope ? part->rope->rotated : 0,
        .query_norm = part->norms_span_heads ? NULL : part->query_norm,
        .key_norm = part->norms_span_heads ? NULL : part->key_norm,
        .norm_epsilon = model->norm_epsilon,
        .scratch = engine->attention_scratch,
    };
}

/* Writes into the pages what later positions will need of these rows. */
static void store(const nucleo_engine *engine, const nucleo_mixer *mixer) {
    if (mixer->kind == NUCLEO_CONVOLUTION) {
        store_convolution_input(&engine->cpu, &engine->batch, mixer->key.rows, engine->keys, engine->values);
        return;
    }
    if (mixer->attention.norms_span_heads)
        normalize(engine, engine->keys, mixer->attention.key_norm, lines_of(engine, engine->keys, mixer->key.rows, false));
    const attention heads = attention_of(engine, &mixer->attention);
    store_kv(&engine->cpu, &heads, engine->keys, engine->values);
}

static void mix(const nucleo_engine *engine, const nucleo_mixer *mixer, activations out) {
    if (mixer->kind == NUCLEO_CONVOLUTION) {
        convolve(&engine->cpu, &engine->batch, mixer->convolution, engine->queries, out);
        return;
    }
    if (mixer->attention.norms_span_heads)
        normalize(engine, engine->queries, mixer->attention.query_norm, lines_of(engine, engine->queries, out.columns, false));
    const attention heads = attention_of(engine, &mixer->attention);
    attend(&engine->cpu, &heads, engine->queries, out);
}

/* Computes a mixer's queries, or computes and stores its keys and values, or does both. */
static void start_mixer(const nucleo_engine *engine, const nucleo_mixer *mixer, bool queries, bool kv) {
    const projection all[] = {
        {&mixer->query, engine->queries, false},
        {&mixer->key, engine->keys, false},
        {&mixer->value, engine->values, false},
    };
    project(&engine->cpu, normalized_residual(engine, mixer->norm), queries ? all : all + 1, queries + 2 * kv);
    if (kv) store(engine, mixer);
}

static void finish_mixer(const nucleo_engine *engine, const nucleo_mixer *mixer) {
    const activations mixed = {engine->input, engine->batch.row_count, mixer->output.columns, NULL};
    mix(engine, mixer, mixed);
    const projection output = {&mixer->output, output_of(engine, mixer->output_norm), !mixer->output_norm};
    project(&engine->cpu, mixed, &output, 1);
    finish_output(engine, mixer->output_norm);
}

static void feed_forward(const nucleo_engine *engine, const nucleo_feed_forward *part) {
    if (part->kind == NUCLEO_EXPERTS) {
        const float_rows input = lines_of(engine, engine->spare, engine->model.embedding.columns, false);
        normalize(engine, engine->residual, part->norm, input);
        add_experts(&engine->cpu, &part->experts, engine->expert_scratch, input.values,
                    normalized_residual(engine, part->norm), engine->residual);
        return;
    }
    project_mlp(&engine->cpu, normalized_residual(engine, part->norm), &part->mlp, engine->hidden,
                output_of(engine, part->output_norm), !part->output_norm);
    finish_output(engine, part->output_norm);
}

void nucleo_step(nucleo_engine *engine, const nucleo_batch *batch) {
    const nucleo_model *model = &engine->model;
    const nucleo_layer *last = model->layers + model->layer_count - 1;
    memcpy(engine->rows, batch->rows, (size_t)batch->row_count * sizeof *batch->rows);
    engine->batch = (paged_rows){engine->kv.pages, engine->kv.page_stride, batch->page_ids, engine->rows, batch->row_count};
    set_rotations(engine);
    pool_run(engine->cpu.pool, embed_row, engine, batch->row_count);

    for (const nucleo_layer *layer = model->layers; layer < last; layer++) {
        start_mixer(engine, &layer->mixer, true, true);
        finish_mixer(engine, &layer->mixer);
        feed_forward(engine, &layer->feed_forward);
        engine->batch.pages += layer_bytes(model, engine->kv.type, &layer->mixer);
    }

    /* A row that wants no logits needs only its keys and values from the last layer. */
    start_mixer(engine, &last->mixer, false, true);
    if (batch->output_count == 0) return;
    keep_outputs(engine, batch);
    start_mixer(engine, &last->mixer, true, false);
    finish_mixer(engine, &last->mixer);
    feed_forward(engine, &last->feed_forward);

    const projection head = {&model->head, batch->logits, false};
    const activations input = normalized_residual(engine, model->final_norm);
    if (batch->wanted_bands) {
        project_bands(&engine->cpu, input, head, batch->wanted_bands, batch->wanted_band_count);
    } else {
        project(&engine->cpu, input, &head, 1);
    }
}
