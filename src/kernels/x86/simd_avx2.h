// The AVX2 tier's vectors: eight lanes, with FMA and F16C.
#ifndef TRV_KERNELS_X86_SIMD_AVX2_H
#define TRV_KERNELS_X86_SIMD_AVX2_H

#define LANES 8
#define REGISTERS 16

// AVX-VNNI has the same vectors under its own name.
#if !defined(THIS_ISA)
#define THIS_ISA TRV_ISA_AVX2
#define TRV_TIER(name) name##_avx2
#endif

#include <immintrin.h>

#include "kernels/templates/lanes.h"

SIMD_INLINE vf32 simd_fma(vf32 a, vf32 b, vf32 c) {
    return _mm256_fmadd_ps(a, b, c);
}

SIMD_INLINE vf32 simd_select(vi32 mask, vf32 if_set, vf32 if_clear) {
    return _mm256_blendv_ps(if_clear, if_set, (vf32)mask);
}

SIMD_INLINE vf32 simd_min(vf32 a, vf32 b) {
    return _mm256_min_ps(a, b);
}

SIMD_INLINE vf32 simd_max(vf32 a, vf32 b) {
    return _mm256_max_ps(a, b);
}

SIMD_INLINE vf32 simd_sqrt(vf32 x) {
    return _mm256_sqrt_ps(x);
}

SIMD_INLINE vf32 simd_round_even(vf32 x) {
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

SIMD_INLINE vf32 simd_floor(vf32 x) {
    return _mm256_floor_ps(x);
}

SIMD_INLINE vf32 simd_load_first(const float *in, size_t count) {
    return _mm256_maskload_ps(in, (__m256i)(simd_lane_numbers() < (int32_t)count));
}

// In pieces, because a masked store is microcoded on AMD's processors.
SIMD_INLINE void simd_store_first(float *out, vf32 x, size_t count) {
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(out, rest);
        rest = _mm256_extractf128_ps(x, 1);
        out += 4;
    }
    if (count & 2) {
        memcpy(out, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        out += 2;
    }
    if (count & 1) {
        _mm_store_ss(out, rest);
    }
}

SIMD_INLINE void simd_stream(float *out, vf32 x) {
    _mm256_stream_ps(out, x);
}

SIMD_INLINE void simd_stream_fence(void) {
    _mm_sfence();
}

SIMD_INLINE vf32 simd_load_i8(const int8_t *in) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)in)));
}

SIMD_INLINE vf32 simd_load_f16(const uint16_t *in) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)in));
}

SIMD_INLINE void simd_store_f16(uint16_t *out, vf32 x) {
    _mm_storeu_si128((__m128i_u *)out, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

SIMD_INLINE vf32 simd_swap(vf32 x, int distance) {
    if (distance == 4) {
        return _mm256_permute2f128_ps(x, x, 1);
    }
    return distance == 2 ? _mm256_permute_ps(x, 0x4E) : _mm256_permute_ps(x, 0xB1);
}

SIMD_INLINE vf32 simd_even_lanes(vf32 low, vf32 high) {
    return (vf32)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, 0x88), 0xD8);
}

// Transposes the four 4x4 blocks within the register halves, then exchanges two of them.
SIMD_INLINE void simd_transpose(vf32 rows[LANES]) {
    vf32 blocks[LANES];
    UNROLLED for (int i = 0; i < LANES; i += 4) {
        vf32 low[2] = {_mm256_unpacklo_ps(rows[i], rows[i + 1]),
                       _mm256_unpacklo_ps(rows[i + 2], rows[i + 3])};
        vf32 high[2] = {_mm256_unpackhi_ps(rows[i], rows[i + 1]),
                        _mm256_unpackhi_ps(rows[i + 2], rows[i + 3])};
        blocks[i] = _mm256_shuffle_ps(low[0], low[1], 0x44);
        blocks[i + 1] = _mm256_shuffle_ps(low[0], low[1], 0xEE);
        blocks[i + 2] = _mm256_shuffle_ps(high[0], high[1], 0x44);
        blocks[i + 3] = _mm256_shuffle_ps(high[0], high[1], 0xEE);
    }

    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_insertf128_ps(blocks[i], _mm256_castps256_ps128(blocks[i + 4]), 1);
        rows[i + 4] = _mm256_permute2f128_ps(blocks[i], blocks[i + 4], 0x31);
    }
}

#endif
