/* Prints a hash of each kernel family's results on fixed random models. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "random_models.h"

/* The reference kernels call expf, whose last bit differs between C libraries. This replaces it with
 * a double rounded to a float, as the core's sines and cosines are. Two libraries would have to
 * disagree within 2^-29 of a rounding boundary to change such a value. */
float expf(float x) {
    volatile double wide = x;
    return (float)exp(wide);
}

/* FNV-1a. */
#define EMPTY_HASH 0xcbf29ce484222325

static uint64_t add_to_hash(uint64_t hash, const float *values, size_t count) {
    const uint8_t *bytes = (const uint8_t *)values;
    for (size_t i = 0; i < count * sizeof *values; i++) hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

int main(void) {
    const char *family;
    for (int index = 0; (family = nucleo_kernels(index)); index++) {
        uint64_t decoder = EMPTY_HASH;
        for (int format = FIRST_FORMAT; format <= MIDDLE_FORMAT; format += MIDDLE_FORMAT) {
            random_state = 1;
            const nucleo_model model = random_model(format);
            decoder = add_to_hash(decoder, read_text(&model, NUCLEO_KV_F16, family, 1, TOKENS), TOKENS * VOCABULARY);
            free_all();
        }
        printf("decoder %s %016" PRIx64 "\n", family, decoder);

        random_state = 1;
        const nucleo_model hybrid = random_hybrid();
        const float *logits = read_text(&hybrid, NUCLEO_KV_Q8_0, family, 1, TOKENS);
        printf("hybrid %s %016" PRIx64 "\n", family, add_to_hash(EMPTY_HASH, logits, TOKENS * VOCABULARY));
        free_all();

        random_state = 1;
        const nucleo_encoder_model model = random_encoder();
        const float *states = encode_texts(&model, family, 1, random_floats(TEXT_VALUES, 0, 1), TEXTS);
        printf("encoder %s %016" PRIx64 "\n", family, add_to_hash(EMPTY_HASH, states, TEXT_VALUES));
        free_all();
    }
    return 0;
}
