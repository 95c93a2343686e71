// The AVX-512 and AVX-VNNI intrinsics, for a processor that has only AVX2. It is included before a
// tier's files, which are compiled as they are.
//
// SIMDe supplies them. What its version 0.7.4 lacks is here, after Intel's descriptions.
#ifndef TESTS_EMULATION_INTRINSICS_H
#define TESTS_EMULATION_INTRINSICS_H

#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// NOLINTBEGIN(bugprone-reserved-identifier)

// Calls keep the unrolled tiles small enough to compile quickly.
#define EMULATED static __attribute__((noinline, unused))

typedef union emulated_vector {
    __m512 floats;
    __m512i integers;
    __m256 float_halves[2];
    __m256i integer_halves[2];
    __m128 quarters[4];
    float lanes[16];
    uint32_t words[16];
} emulated_vector;

EMULATED __m256i emulated_dpbusd_256(__m256i sums, __m256i a, __m256i b) {
    return simde_mm256_dpbusd_epi32(sums, a, b);
}

EMULATED __m512i emulated_dpbusd_512(__m512i sums, __m512i a, __m512i b) {
    return simde_mm512_dpbusd_epi32(sums, a, b);
}

EMULATED __m256i emulated_dpwssd_256(__m256i sums, __m256i a, __m256i b) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

EMULATED __m512i emulated_dpwssd_512(__m512i sums, __m512i a, __m512i b) {
    return _mm512_add_epi32(sums, simde_mm512_madd_epi16(a, b));
}

// Lanes outside the mask touch no memory.
EMULATED __m512 emulated_maskz_loadu_ps(__mmask16 mask, const float *in) {
    emulated_vector result = {0};
    for (int lane = 0; lane < 16; lane++) {
        if (mask >> lane & 1) {
            memcpy(&result.lanes[lane], in + lane, sizeof(float));
        }
    }
    return result.floats;
}

EMULATED void emulated_mask_storeu_ps(float *out, __mmask16 mask, __m512 x) {
    for (int lane = 0; lane < 16; lane++) {
        if (mask >> lane & 1) {
            memcpy(out + lane, &(emulated_vector){x}.lanes[lane], sizeof(float));
        }
    }
}

// The instruction faults on an address that is not aligned.
EMULATED void emulated_stream_ps(float *out, __m512 x) {
    if ((uintptr_t)out % sizeof x != 0) {
        __builtin_trap();
    }
    memcpy(out, &x, sizeof x);
}

EMULATED __m512 emulated_shuffle_f32x4(__m512 a, __m512 b, int choice) {
    emulated_vector result;
    for (int i = 0; i < 4; i++) {
        result.quarters[i] = (emulated_vector){i < 2 ? a : b}.quarters[choice >> 2 * i & 3];
    }
    return result.floats;
}

#define FROM_HALVES(kind, low, high) (emulated_vector){.kind##_halves = {low, high}}.kind##s

EMULATED __m512i emulated_cvtepi8_epi32(__m128i x) {
    return FROM_HALVES(integer, _mm256_cvtepi8_epi32(x),
                       _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8)));
}

EMULATED __m512i emulated_cvtepu16_epi32(__m256i x) {
    return FROM_HALVES(integer, _mm256_cvtepu16_epi32(_mm256_castsi256_si128(x)),
                       _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1)));
}

EMULATED __m256i emulated_cvtepi32_epi16(__m512i x) {
    uint16_t low_halves[16];
    for (int lane = 0; lane < 16; lane++) {
        low_halves[lane] = (uint16_t)(emulated_vector){.integers = x}.words[lane];
    }
    return _mm256_loadu_si256((const void *)low_halves);
}

EMULATED __m512i emulated_cvtps_epi32(__m512 x) {
    emulated_vector in = {x};
    return FROM_HALVES(integer, _mm256_cvtps_epi32(in.float_halves[0]),
                       _mm256_cvtps_epi32(in.float_halves[1]));
}

EMULATED __m512 emulated_cvtph_ps(__m256i x) {
    return FROM_HALVES(float, _mm256_cvtph_ps(_mm256_castsi256_si128(x)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1)));
}

#undef _mm256_dpbusd_avx_epi32
#undef _mm512_dpbusd_epi32
#undef _mm256_dpwssd_avx_epi32
#undef _mm512_dpwssd_epi32
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#undef _mm512_stream_ps
#undef _mm512_shuffle_f32x4
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtps_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_roundscale_ps

#define _mm256_dpbusd_avx_epi32 emulated_dpbusd_256
#define _mm512_dpbusd_epi32 emulated_dpbusd_512
#define _mm256_dpwssd_avx_epi32 emulated_dpwssd_256
#define _mm512_dpwssd_epi32 emulated_dpwssd_512
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_stream_ps emulated_stream_ps
#define _mm512_shuffle_f32x4 emulated_shuffle_f32x4
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(x, rounding)                                                  \
    _mm256_set_m128i(_mm256_cvtps_ph((emulated_vector){x}.float_halves[1], rounding), \
                     _mm256_cvtps_ph((emulated_vector){x}.float_halves[0], rounding))

// SIMDe's misreads a mode that is an expression. AVX2's instruction refuses one with a scale.
#define _mm512_roundscale_ps(x, mode)                                               \
    FROM_HALVES(float, _mm256_round_ps((emulated_vector){x}.float_halves[0], mode), \
                _mm256_round_ps((emulated_vector){x}.float_halves[1], mode))

// NOLINTEND(bugprone-reserved-identifier)

#endif
