// The operations on strips of templates/strip.h, for AVX2.
#ifndef TRV_KERNELS_X86_STRIP_AVX2_H
#define TRV_KERNELS_X86_STRIP_AVX2_H

#include <immintrin.h>

#define STRIP_ROWS 8
#include "kernels/templates/strip.h"

#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))

SPECIALIZED floats fused(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

SPECIALIZED floats load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

SPECIALIZED floats load_bf16(const void *from) {
    return (floats)((words)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
}

SPECIALIZED floats low_f16(words pairs) {
    __m256i low = (__m256i)(pairs & 0xFFFF);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

SPECIALIZED shorts unsigned_pairs(words weights, words codes) {
    return (shorts)_mm256_maddubs_epi16((__m256i)weights, (__m256i)codes);
}

// One operand of the instruction is unsigned, so the weights' signs move to the codes.
SPECIALIZED shorts signed_pairs(words weights, words codes) {
    return (shorts)_mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights),
                                        _mm256_sign_epi8((__m256i)codes, (__m256i)weights));
}

SPECIALIZED ints widen_pairs(shorts a, shorts b) {
    return (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

SPECIALIZED words look_up_levels(words indices) {
    __m256i levels = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)trv_quant_levels));
    return (words)_mm256_shuffle_epi8(levels, (__m256i)indices);
}

#endif
