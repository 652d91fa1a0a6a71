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
    int heads, kv_heads, head_size;
    /* This layer's part of page 0, and the distance between pages. nucleo.h gives the layout. */
    uint16_t *pages;
    size_t page_stride;
    const int32_t *page_ids;
    const nucleo_row *rows;
    int row_count;
    /* What `rope_angles` gives for each row, or NULL for a model without RoPE. */
    const float *rotations;
    /* RMS normalization over each head, or NULL. */
    const float *query_norm, *key_norm;
    float norm_epsilon;
    attention_scratch scratch;
} attention;

attention_scratch allocate_attention_scratch(compute *cpu, int head_size, int max_positions);

/* Writes each row's keys and values at its position. Both are [row_count][kv_heads][head_size]. */
void store_kv(const compute *cpu, const attention *layer, const float *keys, const float *values);

/* Each row's queries attend to positions 0 to its own. They are [row_count][heads][head_size]. */
void attend(const compute *cpu, const attention *layer, const float *queries, activations out);

#endif
