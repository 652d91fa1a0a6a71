#include "rope.h"

#include <math.h>

void rope_angles(const float *frequencies, float magnitude, int rotated, int position, float *rotation) {
    const int half = rotated / 2;
    for (int i = 0; i < half; i++) {
        double angle = (double)position * (double)frequencies[i];
        rotation[i] = (float)cos(angle) * magnitude;
        rotation[half + i] = (float)sin(angle) * magnitude;
    }
}

void rope_rotate(const float *rotation, int rotated, const float *head, float scale, float *restrict out) {
    const int half = rotated / 2;
    const float *cosines = rotation, *sines = rotation + half;
    for (int i = 0; i < half; i++) {
        out[i] = (head[i] * cosines[i] - head[half + i] * sines[i]) * scale;
        out[half + i] = (head[half + i] * cosines[i] + head[i] * sines[i]) * scale;
    }
}
