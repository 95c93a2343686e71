// The AVX-512 tier's vectors: sixteen lanes, with masks for the tails.
#ifndef TRV_KERNELS_X86_SIMD_AVX512_H
#define TRV_KERNELS_X86_SIMD_AVX512_H

#define LANES 16
#define REGISTERS 32
#define THIS_ISA TRV_ISA_AVX512
#define TRV_TIER(name) name##_avx512

#include <immintrin.h>

#include "kernels/templates/lanes.h"

SIMD_INLINE vf32 simd_fma(vf32 a, vf32 b, vf32 c) {
    return _mm512_fmadd_ps(a, b, c);
}

// A comparison gives a mask register. Written in C, the choice uses it without widening it first.
SIMD_INLINE vf32 simd_select(vi32 mask, vf32 if_set, vf32 if_clear) {
    return (vf32)((mask & (vi32)if_set) | (~mask & (vi32)if_clear));
}

SIMD_INLINE vf32 simd_min(vf32 a, vf32 b) {
    return _mm512_min_ps(a, b);
}

SIMD_INLINE vf32 simd_max(vf32 a, vf32 b) {
    return _mm512_max_ps(a, b);
}

SIMD_INLINE vf32 simd_sqrt(vf32 x) {
    return _mm512_sqrt_ps(x);
}

SIMD_INLINE vf32 simd_round_even(vf32 x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

SIMD_INLINE vf32 simd_floor(vf32 x) {
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
}

SIMD_INLINE __mmask16 first_lanes(size_t count) {
    return (__mmask16)((1U << count) - 1);
}

SIMD_INLINE vf32 simd_load_first(const float *in, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), in);
}

SIMD_INLINE void simd_store_first(float *out, vf32 x, size_t count) {
    _mm512_mask_storeu_ps(out, first_lanes(count), x);
}

SIMD_INLINE void simd_stream(float *out, vf32 x) {
    _mm512_stream_ps(out, x);
}

SIMD_INLINE void simd_stream_fence(void) {
    _mm_sfence();
}

SIMD_INLINE vf32 simd_load_i8(const int8_t *in) {
    vi32 wide = (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i_u *)in));
    return __builtin_convertvector(wide, vf32);
}

SIMD_INLINE vf32 simd_load_f16(const uint16_t *in) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)in));
}

SIMD_INLINE void simd_store_f16(uint16_t *out, vf32 x) {
    _mm256_storeu_si256((__m256i_u *)out, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE vf32 simd_swap(vf32 x, int distance) {
    if (distance >= 4) {
        return distance == 8 ? _mm512_shuffle_f32x4(x, x, 0x4E) : _mm512_shuffle_f32x4(x, x, 0xB1);
    }
    return distance == 2 ? _mm512_shuffle_ps(x, x, 0x4E) : _mm512_shuffle_ps(x, x, 0xB1);
}

SIMD_INLINE vf32 simd_even_lanes(vf32 low, vf32 high) {
    return _mm512_permutex2var_ps(low, (__m512i)(2 * simd_lane_numbers()), high);
}

// Transposes the 4x4 blocks within the register quarters, and then the 4x4 of those blocks.
SIMD_INLINE void simd_transpose(vf32 rows[LANES]) {
    vf32 blocks[LANES];
    UNROLLED for (int i = 0; i < LANES; i += 4) {
        vf32 low[2] = {_mm512_unpacklo_ps(rows[i], rows[i + 1]),
                       _mm512_unpacklo_ps(rows[i + 2], rows[i + 3])};
        vf32 high[2] = {_mm512_unpackhi_ps(rows[i], rows[i + 1]),
                        _mm512_unpackhi_ps(rows[i + 2], rows[i + 3])};
        blocks[i] = _mm512_shuffle_ps(low[0], low[1], 0x44);
        blocks[i + 1] = _mm512_shuffle_ps(low[0], low[1], 0xEE);
        blocks[i + 2] = _mm512_shuffle_ps(high[0], high[1], 0x44);
        blocks[i + 3] = _mm512_shuffle_ps(high[0], high[1], 0xEE);
    }

    UNROLLED for (int i = 0; i < 4; i++) {
        vf32 even[2] = {_mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0x88),
                        _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0x88)};
        vf32 odd[2] = {_mm512_shuffle_f32x4(blocks[i], blocks[i + 4], 0xDD),
                       _mm512_shuffle_f32x4(blocks[i + 8], blocks[i + 12], 0xDD)};
        rows[i] = _mm512_shuffle_f32x4(even[0], even[1], 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd[0], odd[1], 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even[0], even[1], 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(odd[0], odd[1], 0xDD);
    }
}

#endif
