// The portable tier's vectors: four lanes in plain C, which SSE2 and NEON both hold in a register.
#ifndef TRV_KERNELS_PORTABLE_SIMD_H
#define TRV_KERNELS_PORTABLE_SIMD_H

#define LANES 4
#define REGISTERS 16
#define THIS_ISA TRV_ISA_PORTABLE
#define TRV_TIER(name) name##_portable

#include "kernels/templates/lanes.h"
#include "tensor/half.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

SIMD_INLINE vf32 simd_fma(vf32 a, vf32 b, vf32 c) {
#if defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

SIMD_INLINE vf32 simd_select(vi32 mask, vf32 if_set, vf32 if_clear) {
    return (vf32)((mask & (vi32)if_set) | (~mask & (vi32)if_clear));
}

SIMD_INLINE vf32 simd_min(vf32 a, vf32 b) {
    return simd_select(a < b, a, b);
}

SIMD_INLINE vf32 simd_max(vf32 a, vf32 b) {
    return simd_select(a > b, a, b);
}

SIMD_INLINE vf32 simd_sqrt(vf32 x) {
    return (vf32){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

// From 2^23 on, floats are whole numbers, so adding that much rounds.
SIMD_INLINE vf32 simd_round_even(vf32 x) {
    vf32 magnitude = simd_abs(x);
    vf32 rounded = (magnitude + 0x1p23F) - 0x1p23F;
    return simd_select(magnitude < 0x1p23F, simd_with_sign(rounded, x), x);
}

SIMD_INLINE vf32 simd_floor(vf32 x) {
    vf32 nearest = simd_round_even(x);
    return simd_select(nearest > x, nearest - 1, nearest);
}

SIMD_INLINE vf32 simd_load_first(const float *in, size_t count) {
    return (vf32){count > 0 ? in[0] : 0, count > 1 ? in[1] : 0, count > 2 ? in[2] : 0, 0};
}

SIMD_INLINE void simd_store_first(float *out, vf32 x, size_t count) {
    UNROLLED for (size_t lane = 0; lane < LANES - 1; lane++) {
        if (lane < count) {
            out[lane] = x[lane];
        }
    }
}

SIMD_INLINE void simd_stream(float *out, vf32 x) {
    simd_store(out, x);
}

SIMD_INLINE void simd_stream_fence(void) {
}

SIMD_INLINE vf32 simd_load_i8(const int8_t *in) {
    return __builtin_convertvector((vi32){in[0], in[1], in[2], in[3]}, vf32);
}

// Moved to a float's places, a half's bits stand for its value times 2^-112.
SIMD_INLINE vf32 simd_load_f16(const uint16_t *in) {
#if defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(in)));
#else
    vi32 half = {in[0], in[1], in[2], in[3]};
    vi32 magnitude = half & 0x7FFF;
    vi32 finite = (vi32)((vf32)(magnitude << 13) * 0x1p112F);
    vi32 special = ((magnitude >= 0x7C00) & 0x7F800000) | ((magnitude > 0x7C00) & 0x400000);
    return simd_with_sign((vf32)(finite | special), (vf32)((vu32)half << 16));
#endif
}

SIMD_INLINE void simd_store_f16(uint16_t *out, vf32 x) {
    for (int lane = 0; lane < LANES; lane++) {
        out[lane] = trv_f32_to_f16(x[lane]);
    }
}

SIMD_INLINE vf32 simd_swap(vf32 x, int distance) {
    return distance == 1 ? (vf32){x[1], x[0], x[3], x[2]} : (vf32){x[2], x[3], x[0], x[1]};
}

SIMD_INLINE vf32 simd_even_lanes(vf32 low, vf32 high) {
    return (vf32){low[0], low[2], high[0], high[2]};
}

SIMD_INLINE void simd_transpose(vf32 rows[LANES]) {
    vf32 old[LANES] = {rows[0], rows[1], rows[2], rows[3]};
    UNROLLED for (int i = 0; i < LANES; i++) {
        rows[i] = (vf32){old[0][i], old[1][i], old[2][i], old[3][i]};
    }
}

#endif
