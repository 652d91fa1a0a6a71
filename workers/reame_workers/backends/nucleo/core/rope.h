/* Rotary position embedding. */
#ifndef NUCLEO_ROPE_H
#define NUCLEO_ROPE_H

/* Fills `rotation` with the cosines of a position's `head_size / 2` angles, and then their sines. */
void rope_angles(const float *frequencies, float magnitude, int head_size, int position, float *rotation);

/* Rotates value i of a head with value i + head_size / 2, and multiplies both by `scale`. */
void rope_rotate(const float *rotation, int head_size, const float *head, float scale, float *restrict out);

#endif
