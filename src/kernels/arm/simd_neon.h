// The NEON tier's vectors: four lanes, in 32 registers.
#ifndef TRV_KERNELS_ARM_SIMD_NEON_H
#define TRV_KERNELS_ARM_SIMD_NEON_H

#define LANES 4
#define REGISTERS 32
#define THIS_ISA TRV_ISA_NEON
#define TRV_TIER(name) name##_neon

#include <arm_neon.h>

#include "kernels/templates/lanes.h"

SIMD_INLINE vf32 simd_fma(vf32 a, vf32 b, vf32 c) {
    return vfmaq_f32(c, a, b);
}

SIMD_INLINE vf32 simd_select(vi32 mask, vf32 if_set, vf32 if_clear) {
    return vbslq_f32((uint32x4_t)mask, if_set, if_clear);
}

// Neither fmin nor fminnm gives the second operand for every NaN.
SIMD_INLINE vf32 simd_min(vf32 a, vf32 b) {
    return simd_select(a < b, a, b);
}

SIMD_INLINE vf32 simd_max(vf32 a, vf32 b) {
    return simd_select(a > b, a, b);
}

SIMD_INLINE vf32 simd_sqrt(vf32 x) {
    return vsqrtq_f32(x);
}

SIMD_INLINE vf32 simd_round_even(vf32 x) {
    return vrndnq_f32(x);
}

SIMD_INLINE vf32 simd_floor(vf32 x) {
    return vrndmq_f32(x);
}

SIMD_INLINE vf32 simd_load_first(const float *in, size_t count) {
    return (vf32){count > 0 ? in[0] : 0, count > 1 ? in[1] : 0, count > 2 ? in[2] : 0, 0};
}

SIMD_INLINE void simd_store_first(float *out, vf32 x, size_t count) {
    float32x2_t rest = vget_low_f32(x);
    if (count & 2) {
        vst1_f32(out, rest);
        rest = vget_high_f32(x);
        out += 2;
    }
    if (count & 1) {
        vst1_lane_f32(out, rest, 0);
    }
}

// These cores notice a run of whole lines by themselves, and stop allocating them.
SIMD_INLINE void simd_stream(float *out, vf32 x) {
    simd_store(out, x);
}

SIMD_INLINE void simd_stream_fence(void) {
}

// One lookup puts each byte at the top of its lane, and the conversion takes it as fixed-point.
SIMD_INLINE vf32 simd_load_i8(const int8_t *in) {
    const vu32 places = {0x00FFFFFF, 0x01FFFFFF, 0x02FFFFFF, 0x03FFFFFF};
    uint32_t word = 0;
    memcpy(&word, in, sizeof word);
    return vcvtq_n_f32_s32((int32x4_t)vqtbl1q_u8((uint8x16_t)(vu32){word}, (uint8x16_t)places), 24);
}

SIMD_INLINE vf32 simd_load_f16(const uint16_t *in) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(in)));
}

SIMD_INLINE void simd_store_f16(uint16_t *out, vf32 x) {
    vst1_u16(out, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

SIMD_INLINE vf32 simd_swap(vf32 x, int distance) {
    return distance == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
}

SIMD_INLINE vf32 simd_even_lanes(vf32 low, vf32 high) {
    return vuzp1q_f32(low, high);
}

SIMD_INLINE void simd_transpose(vf32 rows[LANES]) {
    vf32 low[2] = {vzip1q_f32(rows[0], rows[2]), vzip1q_f32(rows[1], rows[3])};
    vf32 high[2] = {vzip2q_f32(rows[0], rows[2]), vzip2q_f32(rows[1], rows[3])};
    rows[0] = vzip1q_f32(low[0], low[1]);
    rows[1] = vzip2q_f32(low[0], low[1]);
    rows[2] = vzip1q_f32(high[0], high[1]);
    rows[3] = vzip2q_f32(high[0], high[1]);
}

#endif
