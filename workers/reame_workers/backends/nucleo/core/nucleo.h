/* nucleo: the forward passes of language models and BERT-family encoders on a CPU.
 *
 * The caller owns the weights, the KV pages and every buffer named here, keeps them alive while the
 * model is open, and has checked every size and index: nothing is checked again.
 *
 * A row's results depend only on its own sequence. They are the same to the bit whatever else is in
 * the batch, and on any number of threads. */
#ifndef NUCLEO_H
#define NUCLEO_H

#include <stddef.h>
#include <stdint.h>

#define NUCLEO_API __attribute__((visibility("default")))

enum {
    NUCLEO_MAX_ROWS = 128,
    NUCLEO_MAX_HEAD_SIZE = 256,
    NUCLEO_MAX_EXPERTS = 512,
    NUCLEO_MAX_USED_EXPERTS = 32,
    NUCLEO_PAGE_TOKENS = 32,
};

/* The weights' types. tiles.h gives their bytes. */
enum {
    NUCLEO_Q4_0, NUCLEO_Q5_0, NUCLEO_Q8_0, NUCLEO_Q4_K, NUCLEO_Q5_K, NUCLEO_Q6_K,
    NUCLEO_Q4_1, NUCLEO_Q5_1, NUCLEO_Q2_K, NUCLEO_Q3_K, NUCLEO_IQ4_NL, NUCLEO_IQ4_XS, NUCLEO_MXFP4,
    NUCLEO_F16, NUCLEO_BF16, NUCLEO_F32,
    NUCLEO_Q8_BOUNDED, /* Only for encoders. */
    NUCLEO_FORMATS,
};

typedef struct {
    const uint8_t *tiles;
    const float *bias; /* Or NULL. */
    int32_t format;
    int32_t rows;    /* A multiple of 32. */
    int32_t columns; /* A multiple of 32, and of 256 for a K format. */
} nucleo_matrix;

typedef struct {
    /* For each i, the radians per position by which values i and i + rotated / 2 are rotated. */
    const float *frequencies;
    int32_t rotated; /* How many of a head's values are rotated: the first ones. */
    float magnitude;
} nucleo_rope;

typedef struct {
    const nucleo_rope *rope;            /* One of the model's, or NULL. */
    const float *query_norm, *key_norm; /* Or NULL. */
    int32_t norms_span_heads;           /* Whether those two cover all heads at once, and not each. */
    int32_t window;                     /* How many positions a row sees, or 0 for all. */
    float scale;                        /* Of the scores. */
} nucleo_attention;

typedef struct {
    const float *taps; /* [length][width], the oldest position's first. */
    int32_t length;
} nucleo_convolution;

enum { NUCLEO_ATTENTION, NUCLEO_CONVOLUTION };

/* The part of a layer that reads earlier positions. Each kind stores what it makes of a row's keys
 * and values, and combines what is stored with a row's queries. */
typedef struct {
    int32_t kind;
    const float *norm, *output_norm; /* The second may be NULL. */
    nucleo_matrix query, key, value, output;
    union {
        nucleo_attention attention;
        nucleo_convolution convolution;
    };
} nucleo_mixer;

enum { NUCLEO_SILU, NUCLEO_GELU };

/* down * (activation(gate * x) * (up * x)) */
typedef struct {
    nucleo_matrix gate, up, down;
    int32_t activation;
} nucleo_mlp;

typedef struct {
    const nucleo_mlp *mlps;
    /* In f16, as [ceil(count / 32)][width][32]: each 32 experts are laid out like a page's keys. */
    const uint16_t *router;
    int32_t count, used;
    int32_t normalizes; /* Whether the weights of the experts in use are scaled to sum to 1. */
} nucleo_experts;

enum { NUCLEO_DENSE, NUCLEO_EXPERTS };

/* The part of a layer that works on each row alone. */
typedef struct {
    int32_t kind;
    const float *norm, *output_norm; /* The second may be NULL, and is for a dense part only. */
    union {
        nucleo_mlp mlp;
        nucleo_experts experts;
    };
} nucleo_feed_forward;

/* Each part reads the residual through its RMS norm, and adds its output to it. */
typedef struct {
    nucleo_mixer mixer;
    nucleo_feed_forward feed_forward;
} nucleo_layer;

typedef struct {
    const nucleo_layer *layers;
    const nucleo_rope *ropes;
    const float *final_norm;
    nucleo_matrix embedding, head;
    int32_t layer_count, rope_count, heads, kv_heads;
    int32_t head_size; /* A multiple of 32. */
    float norm_epsilon, embedding_scale;
} nucleo_model;

enum { NUCLEO_KV_F16, NUCLEO_KV_Q8_0 };

/* A page holds 32 positions. pages.h gives its bytes. */
typedef struct {
    uint8_t *pages;
    size_t page_stride;
    int32_t type, max_positions;
} nucleo_kv;

typedef struct {
    int32_t token, position;
    /* Where its sequence's pages start in the batch's `page_ids`. Rows that share pages should be
     * adjacent, so that attention reads those pages once. The page that a row writes to must not be
     * shared with another sequence. */
    int32_t first_page;
} nucleo_row;

typedef struct {
    const nucleo_row *rows;
    const int32_t *page_ids;
    const int32_t *outputs; /* The rows that want logits. */
    /* The bands of 32 tokens whose logits are wanted, each once; or NULL for all. */
    const int32_t *wanted_bands;
    float *logits; /* Receives [output_count][head.rows]. */
    int32_t row_count, output_count, wanted_band_count;
} nucleo_batch;

typedef struct nucleo_engine nucleo_engine;

/* The name of each family of kernels that this CPU can run, the fastest first; NULL past the end. */
NUCLEO_API const char *nucleo_kernels(int32_t index);

/* NULL if memory or threads ran out, or if this CPU cannot run `kernels`. */
NUCLEO_API nucleo_engine *nucleo_open(const nucleo_model *model, const nucleo_kv *kv,
                                      const char *kernels, int32_t threads);

/* Writes the rows' KV, and the logits. One thread at a time may call it. */
NUCLEO_API void nucleo_step(nucleo_engine *engine, const nucleo_batch *batch);

NUCLEO_API void nucleo_close(nucleo_engine *engine);

typedef struct {
    const float *weights, *bias;
} nucleo_layer_norm;

/* BERT's activations have outliers, which would take all the precision of their 8-bit blocks. The
 * core therefore multiplies each column by its smoothing factor, and then each block by the 32 x 32
 * Hadamard matrix H. The caller must have divided these weights by those factors, and multiplied
 * each block by H / 32, so that the products are the same. Their format is NUCLEO_Q8_BOUNDED. */
typedef struct {
    nucleo_layer_norm attention_norm, ffn_norm; /* Each follows its part of the layer. */
    /* For the input of query, key and value; and for that of each other matrix. */
    const float *attention_smoothing, *output_smoothing, *up_smoothing, *down_smoothing;
    nucleo_matrix query, key, value, output, up, down;
} nucleo_encoder_layer;

typedef struct {
    const nucleo_encoder_layer *layers;
    nucleo_layer_norm embedding_norm;
    int32_t layer_count, heads;
    int32_t head_size; /* A multiple of 32. A row has heads * head_size values. */
    /* The limits of one call: the rows of all its texts together, and the number of texts. */
    int32_t max_rows, max_texts;
    /* Nonzero if only the first row of each text is wanted, which saves most of the last layer. */
    int32_t first_rows_only;
    float norm_epsilon;
} nucleo_encoder_model;

typedef struct nucleo_encoder nucleo_encoder;

/* NULL in the same cases as `nucleo_open`. */
NUCLEO_API nucleo_encoder *nucleo_encoder_open(const nucleo_encoder_model *model, const char *kernels,
                                               int32_t threads);

/* `states` has a row for each token of each text: the sum of its embeddings. The rows are replaced
 * by the last layer's output; with `first_rows_only`, row i receives that of text i's first token.
 * No text may be empty. One thread at a time may call it. */
NUCLEO_API void nucleo_encode(nucleo_encoder *encoder, float *states, const int32_t *lengths,
                              int32_t text_count);

NUCLEO_API void nucleo_encoder_close(nucleo_encoder *encoder);

#endif
