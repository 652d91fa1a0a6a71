/* Normalization. */
#ifndef NUCLEO_NORM_H
#define NUCLEO_NORM_H

#include "compute.h"

/* What RMS normalization multiplies these values by. `count` is a multiple of 32. */
float rms_factor(const float *values, int count, float epsilon);

/* Normalizes each row of `values`, which has the shape of `out`, and quantizes the result. */
void rms_norm(const compute *cpu, const float *values, const float *weights, float epsilon, activations out);

/* Where a result goes, if it is not quantized. */
typedef struct {
    float *values;
    int rows, columns;
    bool adds; /* Whether the result is added to the values instead of replacing them. */
} float_rows;

/* Normalizes each row of `values`, which has the shape of `out` and may be the same memory. */
void rms_norm_floats(const compute *cpu, const float *values, const float *weights, float epsilon, float_rows out);

/* Normalizes each row of `values` in place, and also quantizes the result. */
void layer_norm(const compute *cpu, float *values, nucleo_layer_norm norm, float epsilon, activations out);

#endif
