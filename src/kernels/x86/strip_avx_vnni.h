// The operations on strips of templates/strip.h, for AVX-VNNI: AVX2's, and byte dot products.
#ifndef TRV_KERNELS_X86_STRIP_AVX_VNNI_H
#define TRV_KERNELS_X86_STRIP_AVX_VNNI_H

#define THIS_ISA TRV_ISA_AVX_VNNI
#define TRV_TIER(name) name##_avx_vnni
#define DOT_CENTRE 128
#define CODE_WORDS 1

#include "kernels/x86/strip_avx2.h"

SIMD_INLINE vu32 load_codes(const int8_t *codes) {
    return broadcast(codes);
}

SIMD_INLINE vi32 byte_dot(vi32 sums, vu32 weights, vu32 codes, size_t word) {
    (void)word;
    return (vi32)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)codes);
}

SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b) {
    return (vi32)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}

SIMD_INLINE vi32 sum_bytes(vu32 codes) {
    return (vi32)_mm256_dpbusd_avx_epi32(_mm256_setzero_si256(), _mm256_set1_epi8(1),
                                         (__m256i)codes);
}

#endif
