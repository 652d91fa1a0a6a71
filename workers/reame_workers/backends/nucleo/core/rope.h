/* Rotary position embedding. */
#ifndef NUCLEO_ROPE_H
#define NUCLEO_ROPE_H

/* Fills `rotation` with the cosines of a position's `rotated / 2` angles, and then their sines. */
void rope_angles(const float *frequencies, float magnitude, int rotated, int position, float *rotation);

/* Rotates a head's first `rotated` values, i with i + rotated / 2, and multiplies them by `scale`. */
void rope_rotate(const float *rotation, int rotated, const float *head, float scale, float *restrict out);

#endif
