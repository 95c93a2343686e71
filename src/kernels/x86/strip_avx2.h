// The operations on strips of templates/strip.h, for AVX2.
#ifndef TRV_KERNELS_X86_STRIP_AVX2_H
#define TRV_KERNELS_X86_STRIP_AVX2_H

#include "kernels/x86/simd_avx2.h"

#include "kernels/templates/strip.h"

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : : "x"(vector))
#define UNROLLED_IF_TUNED UNROLLED

SIMD_INLINE vf32 fused(vf32 a, vf32 b, vf32 c) {
    return simd_fma(a, b, c);
}

SIMD_INLINE vf32 load_bf16(const uint16_t *from) {
    return (vf32)((vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)) << 16);
}

SIMD_INLINE vf32 low_f16(vu32 pairs) {
    __m256i low = (__m256i)(pairs & 0xFFFF);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

SIMD_INLINE vu16 unsigned_pairs(vu32 weights, vu32 codes) {
    return (vu16)_mm256_maddubs_epi16((__m256i)weights, (__m256i)codes);
}

// One operand of the instruction is unsigned, so the weights' signs move to the codes.
SIMD_INLINE vu16 signed_pairs(vu32 weights, vu32 codes) {
    return (vu16)_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights),
                                      _mm256_sign_epi8((__m256i)codes, (__m256i)weights));
}

// AVX-VNNI has an instruction for it.
#if !defined(DOT_CENTRE)
SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    return (vi32)((vu32)sums + (vu32)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}
#endif

// Packing works within each half of a vector, and leaves the words out of order.
SIMD_INLINE vu32 round_to_bytes(const vf32 values[4]) {
    __m256i first =
        _mm256_packs_epi32(_mm256_cvtps_epi32(values[0]), _mm256_cvtps_epi32(values[1]));
    __m256i second =
        _mm256_packs_epi32(_mm256_cvtps_epi32(values[2]), _mm256_cvtps_epi32(values[3]));
    return (vu32)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second),
                                             _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

SIMD_INLINE vu32 look_up_levels(vu32 indices) {
    __m256i levels = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)trv_quant_levels));
    return (vu32)_mm256_shuffle_epi8(levels, (__m256i)indices);
}

#endif
