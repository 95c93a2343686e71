// The operations on strips of templates/strip.h, in the 16-byte vectors that every processor has.
#ifndef TRV_KERNELS_PORTABLE_STRIP_H
#define TRV_KERNELS_PORTABLE_STRIP_H

#include "kernels/portable/simd.h"

#include "kernels/templates/strip.h"

#define UNROLLED_IF_TUNED NOT_UNROLLED

#if defined(__x86_64__)
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

SIMD_INLINE vf32 fused_lanes(vf32 a, vf32 b, vf32 c) {
    return (vf32){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                  fmaf(a[3], b[3], c[3])};
}

#if defined(__x86_64__)
// SSE2 has no fused instruction, and fmaf is a slow call. In f64 the product is exact, and rounding
// the sum twice goes wrong only if the first lands halfway between two floats, or below the normal
// ones.
static __attribute__((noinline)) vf32 fused_through_f64(vf32 a, vf32 b, vf32 c) {
    typedef double vf64 __attribute__((vector_size(8 * LANES)));
    typedef uint64_t vu64 __attribute__((vector_size(8 * LANES)));

    vf64 sum = __builtin_convertvector(a, vf64) * __builtin_convertvector(b, vf64) +
               __builtin_convertvector(c, vf64);
    vf32 rounded = __builtin_convertvector(sum, vf32);

    vi32 is_halfway = (__builtin_convertvector((vu64)sum, vu32) & 0x1FFFFFFF) == 0x10000000;
    vi32 is_tiny = (simd_abs(rounded) <= 0x1p-126F) & (rounded != 0);
    bool is_doubtful = __builtin_ia32_movmskps((vf32)(is_halfway | is_tiny));
    return is_doubtful ? fused_lanes(a, b, c) : rounded;
}
#endif

SIMD_INLINE vf32 fused(vf32 a, vf32 b, vf32 c) {
#if defined(__x86_64__)
    return fused_through_f64(a, b, c);
#else
    return fused_lanes(a, b, c);
#endif
}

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

SIMD_INLINE vi32 widen_pairs(vu16 a, vu16 b) {
#if defined(__x86_64__)
    return __builtin_ia32_pmaddwd128((vi16)a, (vi16)b);
#else
    vi32 even = ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return even + ((vi32)a >> 16) * ((vi32)b >> 16);
#endif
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
