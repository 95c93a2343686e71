// The matmul kernels for AVX2.
#include "kernels/x86/strip_avx2.h"

#include "kernels/templates/matmul_float.h"
#include "kernels/templates/matmul_quantized.h"
#include "kernels/templates/rounding.h"

// As integers, the bits of magnitudes are in order, with NaN above infinity.
SIMD_INLINE __m256i part_magnitudes(const float *in) {
    __m256i largest = (__m256i)(load_words(in) & 0x7FFFFFFF);
    UNROLLED for (size_t i = 8; i < TRV_PART_DEPTH; i += 8) {
        largest = _mm256_max_epi32(largest, (__m256i)(load_words(in + i) & 0x7FFFFFFF));
    }
    return largest;
}

SIMD_INLINE uint32_t largest_lane(__m256i lanes) {
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, _MM_SHUFFLE(1, 0, 3, 2)));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, _MM_SHUFFLE(2, 3, 0, 1)));
    return (uint32_t)_mm_cvtsi128_si32(half);
}

SIMD_INLINE __m256i round_part(const float *in, float factor) {
    __m256i codes[4];
    UNROLLED for (size_t i = 0; i < 4; i++) {
        codes[i] = _mm256_cvtps_epi32(simd_load(in + 8 * i) * factor);
    }

    // Packing works within each half of a vector, and leaves the words out of order.
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(codes[0], codes[1]),
                                       _mm256_packs_epi32(codes[2], codes[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

SIMD_INLINE void store_codes(trv_quantized_part *part, __m256i codes) {
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, _MM_SHUFFLE(1, 0, 3, 2)));
    pairs = _mm256_add_epi16(pairs, _mm256_shuffle_epi32(pairs, _MM_SHUFFLE(2, 3, 0, 1)));

    // Words 0 to 2 become the sums of the whole part, of its first half and of its second.
    __m128i first = _mm256_castsi256_si128(pairs);
    __m128i second = _mm256_extracti128_si256(pairs, 1);
    __m128i sums = _mm_blend_epi32(first, second, 4);
    sums = _mm_blend_epi32(sums, _mm_add_epi16(first, second), 1);

    __m128i biases = _mm_mullo_epi16(sums, _mm_setr_epi16(-16, -16, -32, -32, -32, -32, 0, 0));
    __m128 totals = _mm_cvtepi32_ps(_mm_madd_epi16(sums, _mm_set1_epi16(part->multiplier[0])));
    memcpy(part->codes, &codes, sizeof part->codes);
    memcpy(part->biases, &biases, sizeof part->biases);
    memcpy(part->sums, &totals, sizeof part->sums);
}

static void round_to_bytes(void *out, const float *in, size_t depth) {
    __m256i magnitudes = _mm256_setzero_si256();
    for (size_t start = 0; start < depth; start += TRV_PART_DEPTH) {
        magnitudes = _mm256_max_epi32(magnitudes, part_magnitudes(in + start));
    }

    trv_quantized_row *row = out;
    float row_factor = start_row(row, largest_lane(magnitudes), depth);
    for (size_t start = 0; row_factor > 0 && start < depth; start += TRV_PART_DEPTH) {
        trv_quantized_part *part = &row->parts[start / TRV_PART_DEPTH];
        float largest = trv_f32_from_bits(largest_lane(part_magnitudes(in + start)));
        store_codes(part, round_part(in + start, start_part(part, largest, row_factor)));
    }
}

const trv_matmul_kernels TRV_TIER(trv_matmul_kernels) = {
    .floats = multiply_floats,
    .quantized = multiply_quantized,
    .to_form = {[TRV_FORM_BYTES] = round_to_bytes},
};
