/* The kernels for 64-bit ARM with the dot product extension. */
#include <arm_neon.h>

#define LANES 4
#include "vector.h"

enum { TILES_AT_ONCE = 1, GROUP_ROWS = 4, ACCUMULATE_ROWS = 3, SIGNED_WEIGHT_SHIFT = 0 };

INLINE int steps_per_sum(int bits) {
    (void)bits;
    return BLOCK_STEPS;
}

/* The signed instruction also works for unsigned weights, because none exceeds 63. */
INLINE ints dot(int bits, ints sums, bytes weights, bytes activations) {
    (void)bits;
    return (ints)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)activations);
}

INLINE ints widen(int bits, ints sums) {
    (void)bits;
    return sums;
}

INLINE floats fused(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }

/* Returns the number if the other operand is NaN. vmaxq would let a NaN through a clamp. */
INLINE floats maximum(floats a, floats b) { return vmaxnmq_f32(a, b); }

INLINE float largest_lane(floats x) { return vmaxnmvq_f32(x); }

INLINE float sum_lanes(floats x) { return vaddvq_f32(x); }

INLINE floats load_halves(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }

INLINE void store_halves(void *to, floats x) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(x)); }

INLINE floats load_int8s(const void *from) {
    int16x8_t shorts = vmovl_s8(vget_low_s8((int8x16_t)splat_four_bytes(from)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(shorts)));
}

INLINE void store_low_bytes(void *to, ints x) {
    int16x4_t shorts = vmovn_s32((int32x4_t)x);
    int8x8_t low = vmovn_s16(vcombine_s16(shorts, shorts));
    memcpy(to, &low, LANES);
}

#include "vector_floats.h"
#include "vector_attention.h"
#include "vector_multiply.h"

const kernel_family neon_kernels = {
    "neon", GROUP_ROWS, quantize, quantize_hadamard, multiply, store_band,
    swiglu, gelu, &vector_page_kernels,
};
