/* Attention over paged KV. */
#ifndef NUCLEO_ATTENTION_H
#define NUCLEO_ATTENTION_H

#include "compute.h"

/* Working memory, of which each thread has its own part. */
typedef struct {
    float *memory;
    size_t thread_floats;
} attention_scratch;

/* One layer's attention for a batch of rows. */
typedef struct {
    paged_rows batch;
    int kv_type;
    int heads, kv_heads, head_size;
    /* What the scores are multiplied by. */
    float scale;
    /* How many positions a row sees, its own among them, or 0 for all. */
    int window;
    /* What `rope_angles` gives for each row: `rotated` floats. That is 0 in a layer without RoPE. */
    const float *rotations;
    int rotated;
    /* RMS normalization over each head, or NULL. */
    const float *query_norm, *key_norm;
    float norm_epsilon;
    attention_scratch scratch;
} attention;

attention_scratch allocate_attention_scratch(compute *cpu, int head_size, int max_positions);

/* Writes each row's keys and values at its position. Both are [row_count][kv_heads][head_size]. */
void store_kv(const compute *cpu, const attention *layer, const float *keys, const float *values);

/* Each row's queries attend to the positions up to its own. They are [row_count][heads][head_size]. */
void attend(const compute *cpu, const attention *layer, const float *queries, activations out);

#endif
