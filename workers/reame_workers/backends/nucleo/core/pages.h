/* The layout of the KV pages, which hold all that a model remembers of 32 positions.
 *
 * A page has a part for each layer, in order.
 *
 *   Attention    For each KV head: head_size / 32 tiles of keys, then as many tiles of values.
 *   Convolution  [32][width] f16: the convolution's input at each position.
 *
 * A tile has 32 values of a head at 32 positions: keys as [value][position], and values as
 * [position][value]. They are f16, or else 8-bit integers, followed by an f16 scale for each position.
 */
#ifndef NUCLEO_PAGES_H
#define NUCLEO_PAGES_H

#include "nucleo.h"

enum {
    KV_TILE_SIDE = NUCLEO_PAGE_TOKENS,
    KV_TILE_VALUES = KV_TILE_SIDE * KV_TILE_SIDE,
};

static inline size_t kv_tile_bytes(int type) {
    return type == NUCLEO_KV_F16 ? 2 * KV_TILE_VALUES : KV_TILE_VALUES + 2 * KV_TILE_SIDE;
}

/* The size of one head's keys, or of its values. */
static inline size_t head_bytes(int type, int head_size) {
    return (size_t)(head_size / KV_TILE_SIDE) * kv_tile_bytes(type);
}

/* The size of a layer's part of a page. */
static inline size_t layer_bytes(const nucleo_model *model, int type, const nucleo_mixer *mixer) {
    if (mixer->kind == NUCLEO_CONVOLUTION) return NUCLEO_PAGE_TOKENS * (size_t)mixer->value.rows * sizeof(uint16_t);
    return (size_t)model->kv_heads * 2 * head_bytes(type, model->head_size);
}

/* A batch's rows, and one layer's part of their pages. */
typedef struct {
    uint8_t *pages; /* That part of page 0. */
    size_t page_stride;
    const int32_t *page_ids;
    const nucleo_row *rows;
    int row_count;
} paged_rows;

static inline uint8_t *page_of(const paged_rows *batch, const nucleo_row *row, int page) {
    return batch->pages + (size_t)batch->page_ids[row->first_page + page] * batch->page_stride;
}

#endif
