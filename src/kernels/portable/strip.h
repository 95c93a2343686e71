// The operations on strips of templates/strip.h, in the 16-byte vectors that every processor has.
// Two of them have no good form in C, and use the architecture's baseline instructions.
#ifndef TRV_KERNELS_PORTABLE_STRIP_H
#define TRV_KERNELS_PORTABLE_STRIP_H

#include "kernels/portable/simd.h"

#include "kernels/templates/strip.h"

#define UNROLLED_IF_TUNED NOT_UNROLLED

#if defined(__aarch64__)
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : : "w"(vector))

SIMD_INLINE vf32 fused(vf32 a, vf32 b, vf32 c) {
    return simd_fma(a, b, c);
}

SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (vi32)((vu32)sums + (vu32)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
}

#else
#include <emmintrin.h>

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : : "x"(vector))

static __attribute__((noinline, cold)) vf32 fused_lanes(vf32 a, vf32 b, vf32 c) {
    return (vf32){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                  fmaf(a[3], b[3], c[3])};
}

// SSE2 has no fused instruction, and fmaf is a slow call. In f64 the product is exact, and rounding
// the sum twice goes wrong only if the first lands halfway between two floats, or below the normal
// ones.
static __attribute__((noinline)) vf32 fused_through_f64(vf32 a, vf32 b, vf32 c) {
    __m128d low = _mm_cvtps_pd(a) * _mm_cvtps_pd(b) + _mm_cvtps_pd(c);
    __m128d high = _mm_cvtps_pd(_mm_movehl_ps(a, a)) * _mm_cvtps_pd(_mm_movehl_ps(b, b)) +
                   _mm_cvtps_pd(_mm_movehl_ps(c, c));
    vf32 rounded = _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));

    vu32 last_bits = (vu32)_mm_shuffle_ps((vf32)low, (vf32)high, _MM_SHUFFLE(2, 0, 2, 0));
    vi32 is_halfway = (last_bits & 0x1FFFFFFF) == 0x10000000;
    vi32 is_tiny = (simd_abs(rounded) <= 0x1p-126F) & (rounded != 0);
    return _mm_movemask_ps((vf32)(is_halfway | is_tiny)) ? fused_lanes(a, b, c) : rounded;
}

SIMD_INLINE vf32 fused(vf32 a, vf32 b, vf32 c) {
    return fused_through_f64(a, b, c);
}

SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    return (vi32)((vu32)sums + (vu32)_mm_madd_epi16((__m128i)a, (__m128i)b));
}
#endif

SIMD_INLINE vf32 low_f16(vu32 pairs) {
    return simd_load_f16((const uint16_t[]){pairs[0], pairs[1], pairs[2], pairs[3]});
}

SIMD_INLINE vf32 load_bf16(const uint16_t *from) {
    return (vf32)((vu32){from[0], from[1], from[2], from[3]} << 16);
}

SIMD_INLINE vu16 signed_pairs(vu32 weights, vu32 codes) {
    return even_bytes(weights) * even_bytes(codes) + odd_bytes(weights) * odd_bytes(codes);
}

SIMD_INLINE vu16 unsigned_pairs(vu32 weights, vu32 codes) {
    vu16 pairs = (vu16)weights;
    return (pairs & 0xFF) * even_bytes(codes) + (pairs >> 8) * odd_bytes(codes);
}

// Floats next to 1.5 * 2^23 are 1 apart, so adding that rounds, and leaves the integer's low bits.
SIMD_INLINE vu32 round_to_bytes(const vf32 values[4]) {
    vf32 columns[] = {values[0], values[1], values[2], values[3]};
    simd_transpose(columns);

    vu32 bytes = {0};
    UNROLLED for (int i = 0; i < 4; i++) {
        bytes |= ((vu32)(columns[i] + 0x1.8p23F) & 0xFF) << 8 * i;
    }
    return bytes;
}

SIMD_INLINE vu32 look_up_levels(vu32 indices) {
    int8_t bytes[sizeof indices];
    memcpy(bytes, &indices, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = trv_quant_levels[bytes[i]];
    }
    return load_words(bytes);
}

#endif
