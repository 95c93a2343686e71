// The operations on strips of templates/strip.h, for NEON with dot products.
#ifndef TRV_KERNELS_ARM_STRIP_NEON_H
#define TRV_KERNELS_ARM_STRIP_NEON_H

#define DOT_CENTRE 0
#define CODE_WORDS 4

#include "kernels/arm/simd_neon.h"

#include "kernels/templates/strip.h"

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : : "w"(vector))
#define UNROLLED_IF_TUNED UNROLLED

SIMD_INLINE vf32 load_bf16(const uint16_t *from) {
    return (vf32)vshll_n_u16(vld1_u16(from), 16);
}

SIMD_INLINE vf32 low_f16(vu32 pairs) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(pairs)));
}

SIMD_INLINE vu32 load_codes(const int8_t *codes) {
    return load_words(codes);
}

// The instruction takes its word from a lane.
SIMD_INLINE vi32 byte_dot(vi32 sums, vu32 weights, vu32 codes, size_t word) {
    int8x16_t words = (int8x16_t)codes;
    switch (word) {
    case 0:
        return vdotq_laneq_s32(sums, (int8x16_t)weights, words, 0);
    case 1:
        return vdotq_laneq_s32(sums, (int8x16_t)weights, words, 1);
    case 2:
        return vdotq_laneq_s32(sums, (int8x16_t)weights, words, 2);
    default:
        return vdotq_laneq_s32(sums, (int8x16_t)weights, words, 3);
    }
}

SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (vi32)((vu32)sums + (vu32)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
}

SIMD_INLINE vi32 sum_bytes(vu32 codes) {
    return vdotq_s32(vdupq_n_s32(0), (int8x16_t)codes, vdupq_n_s8(1));
}

SIMD_INLINE vu32 round_to_bytes(const vf32 values[4]) {
    int16x8_t first =
        vuzp1q_s16((int16x8_t)vcvtnq_s32_f32(values[0]), (int16x8_t)vcvtnq_s32_f32(values[1]));
    int16x8_t second =
        vuzp1q_s16((int16x8_t)vcvtnq_s32_f32(values[2]), (int16x8_t)vcvtnq_s32_f32(values[3]));
    return (vu32)vuzp1q_s8((int8x16_t)first, (int8x16_t)second);
}

SIMD_INLINE vu32 look_up_levels(vu32 indices) {
    return (vu32)vqtbl1q_s8(vld1q_s8(trv_quant_levels), (uint8x16_t)indices);
}

#endif
