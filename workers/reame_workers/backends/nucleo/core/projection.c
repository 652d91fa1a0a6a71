/* Matrices times the batch's rows, shared out among the threads tile by tile. */
#include <string.h>

#include "engine.h"

typedef float tile_products[NUCLEO_MAX_ROWS][TILE_ROWS];

static void multiply_tile(const nucleo_engine *engine, const nucleo_matrix *matrix, int tile,
                          const activation_block *activations, tile_products products) {
    engine->kernels->multiply(matrix, tile, activations, engine->row_count, products);
    if (matrix->bias)
        for (int row = 0; row < engine->row_count; row++)
            for (int i = 0; i < TILE_ROWS; i++) products[row][i] += matrix->bias[tile * TILE_ROWS + i];
}

typedef struct {
    const nucleo_engine *engine;
    const activation_block *activations;
    const projection *projections;
    const int32_t *tiles;
} projection_job;

static void project_tile(const void *argument, int task, int thread) {
    (void)thread;
    const projection_job *job = argument;
    const projection *target = job->projections;
    int tile = job->tiles ? job->tiles[task] : task;
    for (; tile >= target->matrix->rows / TILE_ROWS; target++) tile -= target->matrix->rows / TILE_ROWS;

    tile_products products;
    multiply_tile(job->engine, target->matrix, tile, job->activations, products);
    for (int row = 0; row < job->engine->row_count; row++) {
        float *out = target->out + (size_t)row * (size_t)target->matrix->rows + tile * TILE_ROWS;
        if (target->adds)
            for (int i = 0; i < TILE_ROWS; i++) products[row][i] += out[i];
        memcpy(out, products[row], sizeof products[row]);
    }
}

void project(const nucleo_engine *engine, const activation_block *activations,
             const projection *projections, int count) {
    int tiles = 0;
    for (int i = 0; i < count; i++) tiles += projections[i].matrix->rows / TILE_ROWS;
    team_run(engine->crew, project_tile, &(projection_job){engine, activations, projections, NULL}, tiles);
}

void project_tiles(const nucleo_engine *engine, projection only, const int32_t *tiles, int count) {
    team_run(engine->crew, project_tile, &(projection_job){engine, engine->input, &only, tiles}, count);
}

typedef struct {
    const nucleo_engine *engine;
    const nucleo_layer *layer;
} expansion_job;

/* Two tiles of each matrix make one block of the hidden layer, which never exists as floats. */
static void expand_block(const void *argument, int block, int thread) {
    (void)thread;
    const expansion_job *job = argument;
    const nucleo_engine *engine = job->engine;
    tile_products gates[2], values[2];
    for (int half = 0; half < 2; half++)
        multiply_tile(engine, &job->layer->gate, 2 * block + half, engine->input, gates[half]);
    for (int half = 0; half < 2; half++)
        multiply_tile(engine, &job->layer->up, 2 * block + half, engine->input, values[half]);
    for (int row = 0; row < engine->row_count; row++) {
        float hidden[BLOCK_COLUMNS];
        for (int half = 0; half < 2; half++) {
            engine->kernels->gate(gates[half][row], values[half][row]);
            memcpy(hidden + half * TILE_ROWS, gates[half][row], sizeof gates[half][row]);
        }
        quantize_into(engine, engine->hidden, job->layer->gate.rows, row, block * BLOCK_COLUMNS, hidden);
    }
}

void expand(const nucleo_engine *engine, const nucleo_layer *layer) {
    team_run(engine->crew, expand_block, &(expansion_job){engine, layer}, layer->gate.rows / BLOCK_COLUMNS);
}
