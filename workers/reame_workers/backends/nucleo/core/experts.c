/* The rows are grouped by expert, so a step reads each expert's weights at most once. A row then
 * adds up its experts' outputs in its own order of preference, whatever the other rows chose. */
#include "experts.h"

#include <math.h>
#include <stdlib.h>

#include "projection.h"

enum { ROUTED_ROWS = 6, MAX_CHOICES = NUCLEO_MAX_ROWS * NUCLEO_MAX_USED_EXPERTS };

typedef struct {
    int expert;
    float weight;
    /* Its line of the outputs. */
    int line;
} choice;

/* The rows that chose one expert have consecutive lines. */
typedef struct {
    int expert, first_line, rows;
} expert_group;

struct expert_scratch {
    choice choices[NUCLEO_MAX_ROWS][NUCLEO_MAX_USED_EXPERTS];
    expert_group groups[NUCLEO_MAX_EXPERTS];
    int row_of_line[MAX_CHOICES];
    float *outputs;
    /* Each thread has room for an expert's input and its hidden layer. */
    activation_block *inputs, *hidden;
    size_t input_blocks, hidden_blocks;
};

expert_scratch *allocate_expert_scratch(compute *cpu, int width, int hidden, int used) {
    expert_scratch *scratch = compute_allocate(cpu, 1, sizeof *scratch);
    if (!scratch) return NULL;
    scratch->outputs = allocate_rows(cpu, used * width);
    scratch->inputs = allocate_blocks(cpu, cpu->threads * width);
    scratch->hidden = allocate_blocks(cpu, cpu->threads * hidden);
    scratch->input_blocks = NUCLEO_MAX_ROWS * (size_t)width / BLOCK_COLUMNS;
    scratch->hidden_blocks = NUCLEO_MAX_ROWS * (size_t)hidden / BLOCK_COLUMNS;
    return scratch;
}

typedef struct {
    const compute *cpu;
    const nucleo_experts *experts;
    expert_scratch *scratch;
    const float *input;
    activations quantized;
    float *out;
    int rows, width;
    /* The groups that are each a task. */
    const expert_group *whole_groups;
} experts_job;

/* Picks the most probable experts. `odds` sum to `total`. */
static void choose(const nucleo_experts *experts, const float *odds, float total, choice *choices) {
    bool taken[NUCLEO_MAX_EXPERTS] = {0};
    float chosen_total = 0;
    for (int rank = 0; rank < experts->used; rank++) {
        int best = 0;
        while (taken[best]) best++;
        for (int expert = best + 1; expert < experts->count; expert++)
            if (odds[expert] > odds[best] && !taken[expert]) best = expert;
        taken[best] = true;
        choices[rank] = (choice){.expert = best, .weight = odds[best]};
        chosen_total += odds[best];
    }
    for (int rank = 0; rank < experts->used; rank++) choices[rank].weight /= experts->normalizes ? chosen_total : total;
}

/* The router's input is not quantized, since a small error could change a choice. */
static void route_rows(const void *argument, int task, int thread) {
    (void)thread;
    const experts_job *job = argument;
    const page_kernels *kernels = job->cpu->kernels->pages;
    const int first = task * ROUTED_ROWS, rows = job->rows - first < ROUTED_ROWS ? job->rows - first : ROUTED_ROWS;
    const int count = job->experts->count, runs = (count + KV_TILE_SIDE - 1) / KV_TILE_SIDE;
    float scores[NUCLEO_MAX_EXPERTS / KV_TILE_SIDE][ROUTED_ROWS][KV_TILE_SIDE];
    for (int run = 0; run < runs; run++) {
        const uint8_t *tiles = (const uint8_t *)job->experts->router + (size_t)run * head_bytes(NUCLEO_KV_F16, job->width);
        const page_tiles router = {.tiles = tiles, .prefetch = tiles, .type = NUCLEO_KV_F16, .head_size = job->width};
        kernels->score_keys(&router, job->input + first * job->width, rows, (float *)scores[run]);
    }
    for (int row = 0; row < rows; row++) {
        float odds[NUCLEO_MAX_EXPERTS];
        for (int expert = 0; expert < runs * KV_TILE_SIDE; expert++)
            odds[expert] = expert < count ? scores[expert / KV_TILE_SIDE][row][expert % KV_TILE_SIDE] : -INFINITY;
        const float total = kernels->exponentiate(odds, KV_TILE_SIDE, runs);
        choose(job->experts, odds, total, job->scratch->choices[first + row]);
    }
}

static int largest_first(const void *one, const void *other) {
    const expert_group *a = one, *b = other;
    return a->rows != b->rows ? b->rows - a->rows : a->expert - b->expert;
}

/* Gives each choice its line, and returns the number of experts that have any rows. */
static int group_by_expert(const experts_job *job) {
    expert_scratch *scratch = job->scratch;
    const int used = job->experts->used;
    int rows[NUCLEO_MAX_EXPERTS] = {0}, next_line[NUCLEO_MAX_EXPERTS], groups = 0;
    for (int row = 0; row < job->rows; row++)
        for (int rank = 0; rank < used; rank++) rows[scratch->choices[row][rank].expert]++;
    for (int expert = 0, line = 0; expert < job->experts->count; line += rows[expert++]) {
        next_line[expert] = line;
        if (rows[expert]) scratch->groups[groups++] = (expert_group){expert, line, rows[expert]};
    }
    for (int row = 0; row < job->rows; row++) {
        for (choice *each = scratch->choices[row]; each < scratch->choices[row] + used; each++) {
            each->line = next_line[each->expert]++;
            scratch->row_of_line[each->line] = row;
        }
    }
    qsort(scratch->groups, (size_t)groups, sizeof *scratch->groups, largest_first);
    return groups;
}

static void run_expert(const compute *cpu, const experts_job *job, expert_group group, int thread) {
    const expert_scratch *scratch = job->scratch;
    const nucleo_mlp *mlp = &job->experts->mlps[group.expert];
    const activations input = {scratch->inputs + (size_t)thread * scratch->input_blocks, group.rows, job->width, NULL};
    for (int row = 0; row < group.rows; row++)
        copy_row(job->quantized, scratch->row_of_line[group.first_line + row], input, row);
    float *outputs = scratch->outputs + (size_t)group.first_line * (size_t)job->width;
    project_mlp(cpu, input, mlp, scratch->hidden + (size_t)thread * scratch->hidden_blocks, outputs, false);
}

static void run_whole_expert(const void *argument, int task, int thread) {
    const experts_job *job = argument;
    compute alone = *job->cpu;
    alone.pool = NULL;
    alone.threads = 1;
    run_expert(&alone, job, job->whole_groups[task], thread);
}

static void add_outputs(const void *argument, int row, int thread) {
    (void)thread;
    const experts_job *job = argument;
    const int width = job->width;
    float *restrict out = job->out + row * width;
    for (int rank = 0; rank < job->experts->used; rank++) {
        const choice chosen = job->scratch->choices[row][rank];
        const float *output = job->scratch->outputs + (size_t)chosen.line * (size_t)width;
        for (int i = 0; i < width; i++) out[i] += chosen.weight * output[i];
    }
}

void add_experts(const compute *cpu, const nucleo_experts *experts, expert_scratch *scratch,
                 const float *input, activations quantized, float *out) {
    const int rows = quantized.rows;
    experts_job job = {cpu, experts, scratch, input, quantized, out, rows, quantized.columns, NULL};
    pool_run(cpu->pool, route_rows, &job, (rows + ROUTED_ROWS - 1) / ROUTED_ROWS);
    /* A thread that has a whole expert reads one long stream of weights and never waits. Those that
     * do not divide evenly among the threads, the busiest ones, are shared by all of them. */
    const int groups = group_by_expert(&job), shared = groups % cpu->threads;
    for (int group = 0; group < shared; group++) run_expert(cpu, &job, scratch->groups[group], 0);
    job.whole_groups = scratch->groups + shared;
    pool_run(cpu->pool, run_whole_expert, &job, groups - shared);
    pool_run(cpu->pool, add_outputs, &job, rows);
}
