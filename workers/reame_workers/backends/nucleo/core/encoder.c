/* The forward pass of a BERT-family encoder, over several texts at once.
 *
 * Matrix products take the rows in chunks, without regard to where a text ends. Attention is the
 * decoder's: each text gets its own KV pages, which hold one layer at a time, so a row reads only its
 * own text. A row attends as if it were its text's last, which makes the attention bidirectional.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "attention.h"
#include "norm.h"
#include "projection.h"

enum { CHUNK_ROWS = NUCLEO_MAX_ROWS, PAGE = NUCLEO_PAGE_TOKENS };

struct nucleo_encoder {
    nucleo_encoder_model model;
    compute cpu;
    int width;

    /* These cover all the rows of a call. */
    float *states;
    activation_block *quantized_states;
    /* Each row at its own position, for storing KV, and at its text's last one, for attending. */
    nucleo_row *key_rows, *query_rows;
    int row_count;
    uint8_t *pages;
    int32_t *page_ids;

    /* These cover one chunk. */
    float *queries, *keys, *values;
    activation_block *hidden;
    attention_scratch scratch;
};

static size_t page_bytes(const nucleo_encoder *encoder) { return 2 * head_bytes(NUCLEO_KV_F16, encoder->width); }

nucleo_encoder *nucleo_encoder_open(const nucleo_encoder_model *model, const char *kernels, int32_t threads) {
    nucleo_encoder *encoder = malloc(sizeof *encoder);
    if (!encoder) return NULL;
    const int width = model->heads * model->head_size, hidden = model->layers->up.rows;
    *encoder = (nucleo_encoder){.model = *model, .cpu = compute_open(kernels, threads), .width = width};
    compute *cpu = &encoder->cpu;
    /* Each text may leave its last page partly empty. */
    const size_t rows = (size_t)model->max_rows, pages = rows / PAGE + (size_t)model->max_texts;
    encoder->quantized_states = compute_allocate(cpu, rows * (size_t)width / BLOCK_COLUMNS, sizeof(activation_block));
    encoder->key_rows = compute_allocate(cpu, rows, sizeof(nucleo_row));
    encoder->query_rows = compute_allocate(cpu, rows, sizeof(nucleo_row));
    encoder->pages = compute_allocate(cpu, pages, page_bytes(encoder));
    encoder->page_ids = compute_allocate(cpu, pages, sizeof(int32_t));
    encoder->queries = allocate_rows(cpu, width);
    encoder->keys = allocate_rows(cpu, width);
    encoder->values = allocate_rows(cpu, width);
    encoder->hidden = allocate_blocks(cpu, hidden);
    encoder->scratch = allocate_attention_scratch(cpu, model->head_size, model->max_rows);
    if (cpu->failed) {
        nucleo_encoder_close(encoder);
        return NULL;
    }
    for (size_t page = 0; page < pages; page++) encoder->page_ids[page] = (int32_t)page;
    return encoder;
}

void nucleo_encoder_close(nucleo_encoder *encoder) {
    compute_close(&encoder->cpu);
    free(encoder);
}

static void assign_pages(nucleo_encoder *encoder, const int32_t *lengths, int text_count) {
    int row = 0, page = 0;
    for (int text = 0; text < text_count; text++) {
        for (int position = 0; position < lengths[text]; position++, row++) {
            encoder->key_rows[row] = (nucleo_row){.position = position, .first_page = page};
            encoder->query_rows[row] = (nucleo_row){.position = lengths[text] - 1, .first_page = page};
        }
        page += (lengths[text] + PAGE - 1) / PAGE;
    }
    encoder->row_count = row;
}

/* Up to CHUNK_ROWS consecutive rows. */
typedef struct {
    float *states;
    activations quantized;
} chunk;

static chunk chunk_at(const nucleo_encoder *encoder, int first) {
    const int left = encoder->row_count - first, rows = left < CHUNK_ROWS ? left : CHUNK_ROWS;
    const size_t start = (size_t)first * (size_t)encoder->width;
    return (chunk){
        encoder->states + start,
        {encoder->quantized_states + start / BLOCK_COLUMNS, rows, encoder->width, NULL},
    };
}

static attention attention_of(const nucleo_encoder *encoder, const nucleo_row *rows, int row_count) {
    return (attention){
        .batch = {encoder->pages, page_bytes(encoder), encoder->page_ids, rows, row_count},
        .kv_type = NUCLEO_KV_F16,
        .heads = encoder->model.heads,
        .kv_heads = encoder->model.heads,
        .head_size = encoder->model.head_size,
        .scale = 1 / sqrtf((float)encoder->model.head_size),
        .scratch = encoder->scratch,
    };
}

static activations smoothed(chunk rows, const float *smoothing) {
    rows.quantized.smoothing = smoothing;
    return rows.quantized;
}

/* Also quantizes the states, for the matrices that have this smoothing. */
static void normalize(const nucleo_encoder *encoder, chunk rows, nucleo_layer_norm norm, const float *smoothing) {
    layer_norm(&encoder->cpu, rows.states, norm, encoder->model.norm_epsilon, smoothed(rows, smoothing));
}

static void compute_kv(const nucleo_encoder *encoder, const nucleo_encoder_layer *layer, int first) {
    const activations input = chunk_at(encoder, first).quantized;
    const projection both[] = {{&layer->key, encoder->keys, false}, {&layer->value, encoder->values, false}};
    project(&encoder->cpu, input, both, 2);
    const attention heads = attention_of(encoder, encoder->key_rows + first, input.rows);
    store_kv(&encoder->cpu, &heads, encoder->keys, encoder->values);
}

/* Runs attention and then the feed-forward network. Each is added to the states and normalized. */
static void finish_layer(const nucleo_encoder *encoder, const nucleo_encoder_layer *layer, int first) {
    const compute *cpu = &encoder->cpu;
    const chunk rows = chunk_at(encoder, first);
    const attention heads = attention_of(encoder, encoder->query_rows + first, rows.quantized.rows);
    project(cpu, rows.quantized, &(projection){&layer->query, encoder->queries, false}, 1);
    attend(cpu, &heads, encoder->queries, smoothed(rows, layer->output_smoothing));
    project(cpu, rows.quantized, &(projection){&layer->output, rows.states, true}, 1);
    normalize(encoder, rows, layer->attention_norm, layer->up_smoothing);

    const activations hidden = {encoder->hidden, rows.quantized.rows, layer->up.rows, layer->down_smoothing};
    project_gelu(cpu, rows.quantized, &layer->up, hidden);
    project(cpu, hidden, &(projection){&layer->down, rows.states, true}, 1);
    const bool is_last = layer == encoder->model.layers + encoder->model.layer_count - 1;
    normalize(encoder, rows, layer->ffn_norm, is_last ? NULL : layer[1].attention_smoothing);
}

/* Moves each text's first row to the row with the text's number, and drops the others. */
static void keep_first_rows(nucleo_encoder *encoder, const int32_t *lengths, int text_count, const float *smoothing) {
    const size_t width = (size_t)encoder->width;
    for (size_t text = 0, row = 0; text < (size_t)text_count; row += (size_t)lengths[text++]) {
        memmove(encoder->states + text * width, encoder->states + row * width, width * sizeof(float));
        encoder->query_rows[text] = encoder->query_rows[row];
    }
    encoder->row_count = text_count;
    for (int first = 0; first < text_count; first += CHUNK_ROWS) {
        const chunk rows = chunk_at(encoder, first);
        const activations out = smoothed(rows, smoothing);
        for (int at = 0; at < encoder->width; at += BLOCK_COLUMNS)
            quantize_rows(&encoder->cpu, out, 0, out.rows, at, rows.states + at, encoder->width);
    }
}

void nucleo_encode(nucleo_encoder *encoder, float *states, const int32_t *lengths, int32_t text_count) {
    const nucleo_encoder_model *model = &encoder->model;
    encoder->states = states;
    assign_pages(encoder, lengths, text_count);
    for (int first = 0; first < encoder->row_count; first += CHUNK_ROWS)
        normalize(encoder, chunk_at(encoder, first), model->embedding_norm, model->layers->attention_smoothing);

    for (int index = 0; index < model->layer_count; index++) {
        const nucleo_encoder_layer *layer = &model->layers[index];
        /* A text may span chunks, so all its keys and values are stored before any row attends. */
        for (int first = 0; first < encoder->row_count; first += CHUNK_ROWS) compute_kv(encoder, layer, first);
        if (model->first_rows_only && index == model->layer_count - 1)
            keep_first_rows(encoder, lengths, text_count, layer->attention_smoothing);
        for (int first = 0; first < encoder->row_count; first += CHUNK_ROWS) finish_layer(encoder, layer, first);
    }
}
