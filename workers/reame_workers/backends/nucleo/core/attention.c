/* Attention over paged KV.
 *
 * A task takes one KV head and a group of its queries through the pages in order: first the keys,
 * then the values. Neighbouring queries with the same page read it together, whether they are heads
 * of one row, rows of one sequence, or sequences with a common prefix.
 */
#include <math.h>
#include <string.h>

#include "engine.h"

enum { PAGE = NUCLEO_PAGE_TOKENS };

typedef struct {
    const nucleo_engine *engine;
    int layer;
    /* The queries of one KV head are split into this many groups. */
    int groups;
} attention_job;

/* One task's queries, and its part of the scratch. */
typedef struct {
    const attention_job *job;
    int kv_head, count, pages;
    const nucleo_row *rows[MAX_QUERIES];
    float *queries, *gathered; /* [count][head_size] */
    float *scores;             /* [pages][count][PAGE] */
} query_group;

size_t attention_scratch_floats(const nucleo_model *model, int max_positions) {
    size_t positions = ((size_t)max_positions + PAGE - 1) / PAGE * PAGE;
    return MAX_QUERIES * (2 * (size_t)model->head_size + positions);
}

void set_rotations(const nucleo_engine *engine) {
    const nucleo_model *model = &engine->model;
    const int half = model->head_size / 2;
    for (int row = 0; row < engine->row_count; row++) {
        float *line = engine->rotations + row * model->head_size;
        for (int i = 0; i < half; i++) {
            double angle = (double)engine->rows[row].position * (double)model->rope_frequencies[i];
            line[i] = (float)cos(angle) * model->rope_magnitude;
            line[half + i] = (float)sin(angle) * model->rope_magnitude;
        }
    }
}

/* A head's query or key as attention uses it: normalized if the model does that, and rotated. */
static void position_head(const nucleo_engine *engine, int row, const float *raw, const float *norm,
                          float scale, float *restrict out) {
    const int size = engine->model.head_size, half = size / 2;
    const float *cosines = engine->rotations + row * size, *sines = cosines + half;
    float normal[NUCLEO_MAX_HEAD_SIZE];
    if (norm) {
        float factor = norm_factor(raw, size, engine->model.norm_epsilon);
        for (int i = 0; i < size; i++) normal[i] = raw[i] * factor * norm[i];
        raw = normal;
    }
    for (int i = 0; i < half; i++) {
        out[i] = (raw[i] * cosines[i] - raw[half + i] * sines[i]) * scale;
        out[half + i] = (raw[half + i] * cosines[i] + raw[i] * sines[i]) * scale;
    }
}

/* The keys of one head in the row's page number `page`. Its values follow them. */
static uint16_t *keys_of(const attention_job *job, const nucleo_row *row, int page, int kv_head) {
    const nucleo_engine *engine = job->engine;
    size_t head = (size_t)(job->layer * engine->model.kv_heads + kv_head);
    return engine->kv.pages + (size_t)engine->page_ids[row->first_page + page] * engine->kv.page_stride +
           head * 2 * PAGE * (size_t)engine->model.head_size;
}

static void store_head(const void *argument, int kv_head, int thread) {
    (void)thread;
    const attention_job *job = argument;
    const nucleo_engine *engine = job->engine;
    const int size = engine->model.head_size;
    for (int index = 0; index < engine->row_count; index++) {
        const nucleo_row *row = &engine->rows[index];
        const int at = (index * engine->model.kv_heads + kv_head) * size, place = row->position % PAGE;
        uint16_t *keys = keys_of(job, row, row->position / PAGE, kv_head), halves[NUCLEO_MAX_HEAD_SIZE];
        float key[NUCLEO_MAX_HEAD_SIZE];
        position_head(engine, index, engine->keys + at, engine->model.layers[job->layer].key_norm, 1, key);
        engine->kernels->to_halves(key, halves, size);
        for (int i = 0; i < size; i++) keys[i * PAGE + place] = halves[i];
        engine->kernels->to_halves(engine->values + at, keys + (PAGE + place) * size, size);
    }
}

void store_kv(const nucleo_engine *engine, int layer) {
    team_run(engine->crew, store_head, &(attention_job){engine, layer, 1}, engine->model.kv_heads);
}

/* Queries from `first` on that have the same page in one place of their sequences. */
typedef struct {
    int first, count;
    /* How many of the page's positions any of them can see. */
    int visible;
    const uint16_t *keys, *next_keys;
} page_run;

/* Moves on to the next run, and returns false after the last. */
static bool next_run(const query_group *group, int page, page_run *run) {
    const int32_t *ids = group->job->engine->page_ids + page;
    const nucleo_row *const *rows = group->rows;
    int first = run->first + run->count, end, furthest = 0;
    while (first < group->count && rows[first]->position < page * PAGE) first++;
    if (first == group->count) return false;
    for (end = first; end < group->count; end++) {
        if (rows[end]->position < page * PAGE || ids[rows[end]->first_page] != ids[rows[first]->first_page]) break;
        if (rows[end]->position > furthest) furthest = rows[end]->position;
    }
    const bool goes_on = rows[first]->position >= (page + 1) * PAGE;
    *run = (page_run){
        .first = first,
        .count = end - first,
        .visible = furthest >= (page + 1) * PAGE ? PAGE : furthest % PAGE + 1,
        .keys = keys_of(group->job, rows[first], page, group->kv_head),
        .next_keys = keys_of(group->job, rows[first], page + goes_on, group->kv_head),
    };
    return true;
}

static float *scores_at(const query_group *group, int page, int query) {
    return group->scores + ((size_t)page * (size_t)group->count + (size_t)query) * PAGE;
}

static void score(const query_group *group) {
    const nucleo_engine *engine = group->job->engine;
    const int size = engine->model.head_size;
    for (int page = 0; page < group->pages; page++) {
        for (page_run run = {0}; next_run(group, page, &run);) {
            engine->kernels->blend(&(blend){
                .sums = scores_at(group, page, run.first),
                .factors = group->queries + run.first * size,
                .halves = run.keys,
                .upcoming = run.next_keys,
                .rows = run.count,
                .depth = size,
                .sum_stride = PAGE,
                .factor_stride = size,
                .half_stride = PAGE,
                .fresh = true,
            });
        }
    }
}

/* Turns a query's scores into weights, with none for the positions after its own. Returns their sum. */
static float weigh(const query_group *group, int query) {
    const int position = group->rows[query]->position, last_page = position / PAGE;
    float *last = scores_at(group, last_page, query);
    for (int i = position % PAGE + 1; i < PAGE; i++) last[i] = -INFINITY;
    return group->job->engine->kernels->exponentiate(scores_at(group, 0, query), (size_t)group->count * PAGE, last_page + 1);
}

static void gather(const query_group *group) {
    const nucleo_engine *engine = group->job->engine;
    const int size = engine->model.head_size;
    for (int page = 0; page < group->pages; page++) {
        for (page_run run = {0}; next_run(group, page, &run);) {
            for (int at = 0; at < size; at += PAGE) {
                engine->kernels->blend(&(blend){
                    .sums = group->gathered + run.first * size + at,
                    .factors = scores_at(group, page, run.first),
                    .halves = run.keys + PAGE * size + at,
                    .upcoming = run.next_keys + PAGE * size + at,
                    .rows = run.count,
                    .depth = run.visible,
                    .sum_stride = size,
                    .factor_stride = PAGE,
                    .half_stride = size,
                    .fresh = page == 0,
                });
            }
        }
    }
}

static void attend_group(const void *argument, int task, int thread) {
    const attention_job *job = argument;
    const nucleo_engine *engine = job->engine;
    const nucleo_model *model = &engine->model;
    const int size = model->head_size, width = model->heads * size;
    const int sharers = model->heads / model->kv_heads, all = engine->row_count * sharers;
    const int part = task % job->groups, first = all * part / job->groups;
    float *scratch = engine->attention_scratch + (size_t)thread * engine->scratch_floats;
    query_group group = {
        .job = job,
        .kv_head = task / job->groups,
        .count = all * (part + 1) / job->groups - first,
        .queries = scratch,
        .gathered = scratch + MAX_QUERIES * size,
        .scores = scratch + 2 * MAX_QUERIES * size,
    };

    int rows[MAX_QUERIES], columns[MAX_QUERIES];
    for (int i = 0; i < group.count; i++) {
        rows[i] = (first + i) / sharers;
        columns[i] = (group.kv_head * sharers + (first + i) % sharers) * size;
        group.rows[i] = &engine->rows[rows[i]];
        if (group.rows[i]->position / PAGE >= group.pages) group.pages = group.rows[i]->position / PAGE + 1;
        position_head(engine, rows[i], engine->queries + rows[i] * width + columns[i],
                      model->layers[job->layer].query_norm, 1 / sqrtf((float)size), group.queries + i * size);
    }

    float totals[MAX_QUERIES];
    score(&group);
    for (int i = 0; i < group.count; i++) totals[i] = weigh(&group, i);
    gather(&group);

    for (int i = 0; i < group.count; i++) {
        float *gathered = group.gathered + i * size, inverse = 1 / totals[i];
        for (int at = 0; at < size; at++) gathered[at] *= inverse;
        for (int at = 0; at < size; at += BLOCK_COLUMNS)
            quantize_into(engine, engine->input, width, rows[i], columns[i] + at, gathered + at);
    }
}

void attend(const nucleo_engine *engine, int layer) {
    const int kv_heads = engine->model.kv_heads;
    const int queries = engine->row_count * (engine->model.heads / kv_heads);
    int groups = (queries + MAX_QUERIES - 1) / MAX_QUERIES;
    /* A model with few KV heads would otherwise leave threads idle. */
    while (groups * kv_heads < engine->threads && groups < queries) groups++;
    team_run(engine->crew, attend_group, &(attention_job){engine, layer, groups}, kv_heads * groups);
}
