/* A gated short convolution: query * convolve(key * value), with each channel on its own.
 *
 * Its recurrent state is only its last few inputs. The pages keep the input of every position, so a
 * sequence can be cut or forked anywhere, and a rejected draft leaves no trace. */
#ifndef NUCLEO_CONVOLUTION_H
#define NUCLEO_CONVOLUTION_H

#include "compute.h"

/* Writes each row's input at its position. Both factors are [row_count][width]. */
void store_convolution_input(const compute *cpu, const paged_rows *batch, int width, const float *keys,
                             const float *values);

/* `queries` has the shape of `out`. */
void convolve(const compute *cpu, const paged_rows *batch, nucleo_convolution filter, const float *queries,
              activations out);

#endif
