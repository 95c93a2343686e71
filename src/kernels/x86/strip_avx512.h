// The operations on strips of templates/strip.h, for AVX-512. A strip is a whole group.
#ifndef TRV_KERNELS_X86_STRIP_AVX512_H
#define TRV_KERNELS_X86_STRIP_AVX512_H

#define DOT_CENTRE 128
#define CODE_WORDS 1

#include "kernels/x86/simd_avx512.h"

#include "kernels/templates/strip.h"

#if defined(__AVX512F__)
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : : "v"(vector))
#else
#define KEEP_IN_REGISTER(vector) // Under emulation, no register holds a vector.
#endif
#define UNROLLED_IF_TUNED UNROLLED

SIMD_INLINE vf32 load_bf16(const uint16_t *from) {
    return (vf32)((vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from)) << 16);
}

SIMD_INLINE vf32 low_f16(vu32 pairs) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)pairs));
}

SIMD_INLINE vu32 load_codes(const int8_t *codes) {
    return broadcast(codes);
}

SIMD_INLINE vi32 byte_dot(vi32 sums, vu32 weights, vu32 codes, size_t word) {
    (void)word;
    return (vi32)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)codes);
}

SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    return (vi32)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

SIMD_INLINE vi32 sum_bytes(vu32 codes) {
    return (vi32)_mm512_dpbusd_epi32(_mm512_setzero_si512(), _mm512_set1_epi8(1), (__m512i)codes);
}

// Packing works within each quarter of a vector, and leaves the words transposed.
SIMD_INLINE vu32 round_to_bytes(const vf32 values[4]) {
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i first =
        _mm512_packs_epi32(_mm512_cvtps_epi32(values[0]), _mm512_cvtps_epi32(values[1]));
    __m512i second =
        _mm512_packs_epi32(_mm512_cvtps_epi32(values[2]), _mm512_cvtps_epi32(values[3]));
    return (vu32)_mm512_permutexvar_epi32((__m512i)order, _mm512_packs_epi16(first, second));
}

SIMD_INLINE vu32 look_up_levels(vu32 indices) {
    __m512i levels = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)trv_quant_levels));
    return (vu32)_mm512_shuffle_epi8(levels, (__m512i)indices);
}

#endif
