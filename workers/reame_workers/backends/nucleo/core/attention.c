/* A task takes one KV head and a group of its queries through the pages in order: first the keys,
 * then the values. Neighbouring queries with the same page read it together, whether they are heads
 * of one row, rows of one sequence, or sequences with a common prefix.
 */
#include "attention.h"

#include <math.h>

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

/* Scales one head of a query or a key, after normalizing and rotating it if the model does so. */
static void prepare_head(const attention *layer, int row, const float *head, const float *norm,
                         float scale, float *restrict out) {
    const int size = layer->head_size;
    float normal[NUCLEO_MAX_HEAD_SIZE];
    if (norm) {
        float factor = rms_factor(head, size, layer->norm_epsilon);
        for (int i = 0; i < size; i++) normal[i] = head[i] * factor * norm[i];
        head = normal;
    }
    if (layer->rotations) {
        rope_rotate(layer->rotations + row * size, size, head, scale, out);
    } else {
        for (int i = 0; i < size; i++) out[i] = head[i] * scale;
    }
}

/* The keys of one head in the row's page number `page`. The head's values follow them. */
static uint16_t *keys_of(const attention *layer, const nucleo_row *row, int page, int kv_head) {
    return layer->pages + (size_t)layer->page_ids[row->first_page + page] * layer->page_stride +
           (size_t)kv_head * 2 * PAGE * (size_t)layer->head_size;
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
    const int size = layer->head_size;
    for (int index = 0; index < layer->row_count; index++) {
        const nucleo_row *row = &layer->rows[index];
        const int at = (index * layer->kv_heads + kv_head) * size, place = row->position % PAGE;
        uint16_t *keys = keys_of(layer, row, row->position / PAGE, kv_head), halves[NUCLEO_MAX_HEAD_SIZE];
        float key[NUCLEO_MAX_HEAD_SIZE];
        prepare_head(layer, index, job->keys + at, layer->key_norm, 1, key);
        job->cpu->kernels->to_halves(key, halves, size);
        for (int i = 0; i < size; i++) keys[i * PAGE + place] = halves[i];
        job->cpu->kernels->to_halves(job->values + at, keys + (PAGE + place) * size, size);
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
    const kernel_family *kernels;
    const attention *layer;
    int kv_head, count, pages;
    const nucleo_row *rows[MAX_QUERIES];
    float *queries, *sums; /* [count][head_size] */
    float *scores;         /* [pages][count][PAGE] */
} query_group;

/* A run of consecutive queries whose sequences have the same page at one index. */
typedef struct {
    int first, count;
    /* How many of the page's positions any of them can see. */
    int visible;
    const uint16_t *keys, *next_keys;
} page_run;

/* Moves on to the next run, and returns false after the last. */
static bool next_run(const query_group *group, int page, page_run *run) {
    const int32_t *ids = group->layer->page_ids + page;
    const nucleo_row *const *rows = group->rows;
    int first = run->first + run->count, end, furthest = 0;
    while (first < group->count && rows[first]->position < page * PAGE) first++;
    if (first == group->count) return false;
    for (end = first; end < group->count; end++) {
        if (rows[end]->position < page * PAGE || ids[rows[end]->first_page] != ids[rows[first]->first_page]) break;
        if (rows[end]->position > furthest) furthest = rows[end]->position;
    }
    const bool has_next_page = rows[first]->position >= (page + 1) * PAGE;
    *run = (page_run){
        .first = first,
        .count = end - first,
        .visible = furthest >= (page + 1) * PAGE ? PAGE : furthest % PAGE + 1,
        .keys = keys_of(group->layer, rows[first], page, group->kv_head),
        .next_keys = keys_of(group->layer, rows[first], page + has_next_page, group->kv_head),
    };
    return true;
}

static float *scores_at(const query_group *group, int page, int query) {
    return group->scores + ((size_t)page * (size_t)group->count + (size_t)query) * PAGE;
}

static void score_keys(const query_group *group) {
    const int size = group->layer->head_size;
    for (int page = 0; page < group->pages; page++) {
        for (page_run run = {0}; next_run(group, page, &run);) {
            group->kernels->accumulate(&(accumulation){
                .sums = scores_at(group, page, run.first),
                .factors = group->queries + run.first * size,
                .halves = run.keys,
                .prefetch = run.next_keys,
                .rows = run.count,
                .depth = size,
                .sum_stride = PAGE,
                .factor_stride = size,
                .half_stride = PAGE,
                .from_zero = true,
            });
        }
    }
}

/* Exponentiates a query's scores, masks the positions after its own, and returns the sum. */
static float softmax_weights(const query_group *group, int query) {
    const int position = group->rows[query]->position, last_page = position / PAGE;
    float *last = scores_at(group, last_page, query);
    for (int i = position % PAGE + 1; i < PAGE; i++) last[i] = -INFINITY;
    return group->kernels->exponentiate(scores_at(group, 0, query), (size_t)group->count * PAGE, last_page + 1);
}

static void sum_values(const query_group *group) {
    const int size = group->layer->head_size;
    for (int page = 0; page < group->pages; page++) {
        for (page_run run = {0}; next_run(group, page, &run);) {
            for (int at = 0; at < size; at += PAGE) {
                group->kernels->accumulate(&(accumulation){
                    .sums = group->sums + run.first * size + at,
                    .factors = scores_at(group, page, run.first),
                    .halves = run.keys + PAGE * size + at,
                    .prefetch = run.next_keys + PAGE * size + at,
                    .rows = run.count,
                    .depth = run.visible,
                    .sum_stride = size,
                    .factor_stride = PAGE,
                    .half_stride = size,
                    .from_zero = page == 0,
                });
            }
        }
    }
}

static void attend_group(const void *argument, int task, int thread) {
    const attention_job *job = argument;
    const attention *layer = job->layer;
    const int size = layer->head_size, width = layer->heads * size;
    const int heads_per_kv = layer->heads / layer->kv_heads, all = layer->row_count * heads_per_kv;
    const int part = task % job->groups, first = all * part / job->groups;
    float *scratch = layer->scratch.memory + (size_t)thread * layer->scratch.thread_floats;
    query_group group = {
        .kernels = job->cpu->kernels,
        .layer = layer,
        .kv_head = task / job->groups,
        .count = all * (part + 1) / job->groups - first,
        .queries = scratch,
        .sums = scratch + MAX_QUERIES * size,
        .scores = scratch + 2 * MAX_QUERIES * size,
    };

    int rows[MAX_QUERIES], columns[MAX_QUERIES];
    for (int i = 0; i < group.count; i++) {
        rows[i] = (first + i) / heads_per_kv;
        columns[i] = (group.kv_head * heads_per_kv + (first + i) % heads_per_kv) * size;
        group.rows[i] = &layer->rows[rows[i]];
        if (group.rows[i]->position / PAGE >= group.pages) group.pages = group.rows[i]->position / PAGE + 1;
        prepare_head(layer, rows[i], job->queries + rows[i] * width + columns[i], layer->query_norm,
                     1 / sqrtf((float)size), group.queries + i * size);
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
    const int count = layer->row_count * (layer->heads / layer->kv_heads);
    int groups = (count + MAX_QUERIES - 1) / MAX_QUERIES;
    /* A model with few KV heads would otherwise leave threads idle. */
    while (groups * layer->kv_heads < cpu->threads && groups < count) groups++;
    pool_run(cpu->pool, attend_group, &(attention_job){cpu, layer, queries, out, groups}, layer->kv_heads * groups);
}
