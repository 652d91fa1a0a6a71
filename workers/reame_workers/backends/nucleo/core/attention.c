/* A task takes one KV head and a group of its queries through the pages in order: first the keys,
 * then the values. Neighbouring queries with the same page read it together, whether they are heads
 * of one row, rows of one sequence, or sequences with a common prefix.
 */
#include "attention.h"

#include <math.h>
#include <string.h>

#include "norm.h"
#include "rope.h"

enum {
    PAGE = NUCLEO_PAGE_TOKENS,
    /* The most queries in one group. Their scores should fit in L2. */
    MAX_QUERIES = 48,
};

attention_scratch allocate_attention_scratch(compute *cpu, int head_size, int max_positions) {
    size_t positions = ((size_t)max_positions + PAGE - 1) / PAGE * PAGE;
    size_t floats = MAX_QUERIES * (2 * (size_t)head_size + positions);
    return (attention_scratch){compute_allocate(cpu, (size_t)cpu->threads * floats, sizeof(float)), floats};
}

/* Scales one head of a query or a key, after normalizing and rotating it if the model does so.
 *
 * A few of a key's values can be far larger than the rest, and would take all the precision of 8
 * bits. A Hadamard transform spreads them out. Queries get it too, so a score only grows 32 times. */
static void prepare_head(const compute *cpu, const attention *layer, int row, const float *head,
                         const float *norm, float scale, float *restrict out) {
    const int size = layer->head_size, rotated = layer->rotated;
    float normal[NUCLEO_MAX_HEAD_SIZE];
    if (norm) {
        float factor = rms_factor(head, size, layer->norm_epsilon);
        for (int i = 0; i < size; i++) normal[i] = head[i] * factor * norm[i];
        head = normal;
    }
    if (rotated) rope_rotate(layer->rotations + row * rotated, rotated, head, scale, out);
    for (int i = rotated; i < size; i++) out[i] = head[i] * scale;
    if (layer->kv_type == NUCLEO_KV_Q8_0)
        for (int at = 0; at < size; at += KV_TILE_SIDE) cpu->kernels->pages->hadamard(out + at);
}

static float query_scale(const attention *layer) {
    return layer->kv_type == NUCLEO_KV_Q8_0 ? layer->scale / KV_TILE_SIDE : layer->scale;
}

/* The keys of one head in the row's page number `page`. The head's values follow them. */
static uint8_t *keys_of(const attention *layer, const nucleo_row *row, int page, int kv_head) {
    return page_of(&layer->batch, row, page) + (size_t)kv_head * 2 * head_bytes(layer->kv_type, layer->head_size);
}

/* Each of these writes 32 values of a key and of a value into their tiles, at one position. */
static void store_f16(const page_kernels *kernels, const float *key, const float *value, int place,
                      uint16_t *key_tile, uint16_t *value_tile) {
    uint16_t halves[KV_TILE_SIDE];
    kernels->to_halves(key, halves, KV_TILE_SIDE);
    for (int i = 0; i < KV_TILE_SIDE; i++) key_tile[i * PAGE + place] = halves[i];
    kernels->to_halves(value, value_tile + place * KV_TILE_SIDE, KV_TILE_SIDE);
}

static void store_q8_0(const page_kernels *kernels, const float *key, const float *value, int place,
                       int8_t *key_tile, int8_t *value_tile) {
    uint16_t *key_scales = (uint16_t *)(key_tile + KV_TILE_VALUES);
    uint16_t *value_scales = (uint16_t *)(value_tile + KV_TILE_VALUES);
    int8_t integers[KV_TILE_SIDE];
    key_scales[place] = kernels->to_int8s(key, integers);
    for (int i = 0; i < KV_TILE_SIDE; i++) key_tile[i * PAGE + place] = integers[i];
    value_scales[place] = kernels->to_int8s(value, value_tile + place * KV_TILE_SIDE);
}

typedef struct {
    const compute *cpu;
    const attention *layer;
    const float *keys, *values;
} store_job;

static void store_head(const void *argument, int kv_head, int thread) {
    (void)thread;
    const store_job *job = argument;
    const attention *layer = job->layer;
    const page_kernels *kernels = job->cpu->kernels->pages;
    const int size = layer->head_size, type = layer->kv_type;
    for (int index = 0; index < layer->batch.row_count; index++) {
        const nucleo_row *row = &layer->batch.rows[index];
        const int start = (index * layer->kv_heads + kv_head) * size, place = row->position % PAGE;
        const float *value = job->values + start;
        float key[NUCLEO_MAX_HEAD_SIZE];
        prepare_head(job->cpu, layer, index, job->keys + start, layer->key_norm, 1, key);
        uint8_t *tile = keys_of(layer, row, row->position / PAGE, kv_head);
        for (int at = 0; at < size; at += KV_TILE_SIDE, tile += kv_tile_bytes(type)) {
            void *key_tile = tile, *value_tile = tile + head_bytes(type, size);
            if (type == NUCLEO_KV_F16) store_f16(kernels, key + at, value + at, place, key_tile, value_tile);
            if (type == NUCLEO_KV_Q8_0) store_q8_0(kernels, key + at, value + at, place, key_tile, value_tile);
        }
    }
}

void store_kv(const compute *cpu, const attention *layer, const float *keys, const float *values) {
    pool_run(cpu->pool, store_head, &(store_job){cpu, layer, keys, values}, layer->kv_heads);
}

typedef struct {
    const compute *cpu;
    const attention *layer;
    const float *queries;
    activations out;
    /* The queries of one KV head are split into this many groups. */
    int groups;
} attention_job;

/* One task's queries, and its part of the scratch. */
typedef struct {
    const page_kernels *kernels;
    const attention *layer;
    int kv_head, count;
    /* The pages that any of the queries sees. */
    int first_page, last_page;
    const nucleo_row *rows[MAX_QUERIES];
    float *queries, *sums; /* [count][head_size] */
    float *scores;         /* [pages][count][PAGE] */
} query_group;

static int first_visible(const attention *layer, const nucleo_row *row) {
    return layer->window && row->position >= layer->window ? row->position - layer->window + 1 : 0;
}

static bool sees_page(const attention *layer, const nucleo_row *row, int page) {
    return row->position >= page * PAGE && first_visible(layer, row) < (page + 1) * PAGE;
}

/* A run of consecutive queries whose sequences have the same page at one index. */
typedef struct {
    int first, count;
    page_tiles keys;
} page_run;

/* Moves on to the next run, and returns false after the last. */
static bool next_run(const query_group *group, int page, page_run *run) {
    const attention *layer = group->layer;
    const int32_t *ids = layer->batch.page_ids + page;
    const nucleo_row *const *rows = group->rows;
    int first = run->first + run->count, end, furthest = 0;
    while (first < group->count && !sees_page(layer, rows[first], page)) first++;
    if (first == group->count) return false;
    for (end = first; end < group->count; end++) {
        if (!sees_page(layer, rows[end], page) || ids[rows[end]->first_page] != ids[rows[first]->first_page]) break;
        if (rows[end]->position > furthest) furthest = rows[end]->position;
    }
    const bool has_next_page = rows[first]->position >= (page + 1) * PAGE;
    run->first = first;
    run->count = end - first;
    run->keys = (page_tiles){
        .tiles = keys_of(layer, rows[first], page, group->kv_head),
        .prefetch = keys_of(layer, rows[first], page + has_next_page, group->kv_head),
        .type = layer->kv_type,
        .head_size = layer->head_size,
        .positions = furthest >= (page + 1) * PAGE ? PAGE : furthest % PAGE + 1,
    };
    return true;
}

static float *scores_at(const query_group *group, int page, int query) {
    return group->scores + ((size_t)(page - group->first_page) * (size_t)group->count + (size_t)query) * PAGE;
}

static void score_keys(const query_group *group) {
    const int size = group->layer->head_size;
    for (int page = group->first_page; page <= group->last_page; page++)
        for (page_run run = {0}; next_run(group, page, &run);)
            group->kernels->score_keys(&run.keys, group->queries + run.first * size, run.count,
                                       scores_at(group, page, run.first));
}

/* Masks the positions that a query does not see, exponentiates its scores, and returns their sum. */
static float softmax_weights(const query_group *group, int query) {
    const int from = first_visible(group->layer, group->rows[query]), to = group->rows[query]->position;
    float *first = scores_at(group, from / PAGE, query), *last = scores_at(group, to / PAGE, query);
    for (int i = 0; i < from % PAGE; i++) first[i] = -INFINITY;
    for (int i = to % PAGE + 1; i < PAGE; i++) last[i] = -INFINITY;
    return group->kernels->exponentiate(first, (size_t)group->count * PAGE, to / PAGE - from / PAGE + 1);
}

static void sum_values(const query_group *group) {
    const int size = group->layer->head_size;
    const size_t after_keys = head_bytes(group->layer->kv_type, size);
    memset(group->sums, 0, (size_t)(group->count * size) * sizeof *group->sums);
    for (int page = group->first_page; page <= group->last_page; page++) {
        for (page_run run = {0}; next_run(group, page, &run);) {
            page_tiles values = run.keys;
            values.tiles += after_keys;
            values.prefetch += after_keys;
            group->kernels->sum_values(&values, scores_at(group, page, run.first), run.count,
                                       group->sums + run.first * size);
        }
    }
}

static void attend_group(const void *argument, int task, int thread) {
    const attention_job *job = argument;
    const attention *layer = job->layer;
    const int size = layer->head_size, width = layer->heads * size;
    const int heads_per_kv = layer->heads / layer->kv_heads, all = layer->batch.row_count * heads_per_kv;
    const int part = task % job->groups, first = all * part / job->groups;
    float *scratch = layer->scratch.memory + (size_t)thread * layer->scratch.thread_floats;
    query_group group = {
        .kernels = job->cpu->kernels->pages,
        .layer = layer,
        .kv_head = task / job->groups,
        .count = all * (part + 1) / job->groups - first,
        .first_page = INT32_MAX,
        .queries = scratch,
        .sums = scratch + MAX_QUERIES * size,
        .scores = scratch + 2 * MAX_QUERIES * size,
    };

    int rows[MAX_QUERIES], columns[MAX_QUERIES];
    for (int i = 0; i < group.count; i++) {
        rows[i] = (first + i) / heads_per_kv;
        columns[i] = (group.kv_head * heads_per_kv + (first + i) % heads_per_kv) * size;
        const nucleo_row *row = group.rows[i] = &layer->batch.rows[rows[i]];
        if (first_visible(layer, row) / PAGE < group.first_page) group.first_page = first_visible(layer, row) / PAGE;
        if (row->position / PAGE > group.last_page) group.last_page = row->position / PAGE;
        prepare_head(job->cpu, layer, rows[i], job->queries + rows[i] * width + columns[i], layer->query_norm,
                     query_scale(layer), group.queries + i * size);
    }

    float totals[MAX_QUERIES];
    score_keys(&group);
    for (int i = 0; i < group.count; i++) totals[i] = softmax_weights(&group, i);
    sum_values(&group);

    for (int i = 0; i < group.count; i++) {
        float *sums = group.sums + i * size, inverse = 1 / totals[i];
        for (int at = 0; at < size; at++) sums[at] *= inverse;
        for (int at = 0; at < size; at += BLOCK_COLUMNS)
            quantize_into(job->cpu, job->out, rows[i], columns[i] + at, sums + at);
    }
}

void attend(const compute *cpu, const attention *layer, const float *queries, activations out) {
    const int count = layer->batch.row_count * (layer->heads / layer->kv_heads);
    int groups = (count + MAX_QUERIES - 1) / MAX_QUERIES;
    /* A model with few KV heads would otherwise leave threads idle. */
    while (groups * layer->kv_heads < cpu->threads && groups < count) groups++;
    pool_run(cpu->pool, attend_group, &(attention_job){cpu, layer, queries, out, groups}, layer->kv_heads * groups);
}
