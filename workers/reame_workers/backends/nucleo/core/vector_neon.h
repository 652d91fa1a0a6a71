/* The operations on vectors of 128 bits, for 64-bit ARM. */
#include <arm_neon.h>

#define LANES 4
#include "vector.h"

enum { REGISTERS = 32, GROUP_ROWS = 2, ACCUMULATE_ROWS = 3 };

INLINE floats fused(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }

/* Returns the number if the other operand is NaN. vmaxq would let a NaN through a clamp. */
INLINE floats maximum(floats a, floats b) { return vmaxnmq_f32(a, b); }

INLINE float largest_lane(floats x) { return vmaxnmvq_f32(x); }

INLINE float sum_lanes(floats x) { return vaddvq_f32(x); }

INLINE floats load_halves(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }

INLINE void store_halves(void *to, floats x) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(x)); }

INLINE ints load_signed_bytes(const void *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return (ints)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)vdup_n_u32(four))));
}

INLINE ints load_shorts(const void *from) { return (ints)vmovl_u16((uint16x4_t)vld1_u8(from)); }

INLINE void store_low_bytes(void *to, ints x) {
    int16x4_t shorts = vmovn_s32((int32x4_t)x);
    int8x8_t low = vmovn_s16(vcombine_s16(shorts, shorts));
    memcpy(to, &low, LANES);
}

INLINE bytes look_up(const uint8_t table[16], bytes indices) {
    return (bytes)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}
