// Q16, the one quantized type that is Trivet's own: 16-bit codes, in blocks of 64.
//
//   | bf16 scale | 64 codes of int16 |          weight = scale * code
//
// The scale bounds the Euclidean length of a block's codes, and not only the largest. By the
// Cauchy-Schwarz inequality the dot product of two blocks then stays below 2^30, so a kernel sums
// all of it in 32 bits. Rounding moves a block by about a 14,000th of its length, where f16 moves
// it by a 5,000th.
#ifndef TRV_TENSOR_Q16_H
#define TRV_TENSOR_Q16_H

#include "base/arithmetic.h"
#include "tensor/half.h"

#define TRV_Q16_BLOCK 64

// Below 2^15 by more than rounding can add.
#define TRV_Q16_LENGTH 32700

typedef struct trv_q16_block {
    uint16_t scale;
    int16_t codes[TRV_Q16_BLOCK];
} trv_q16_block;

// At least the length of the values over the largest of them. Integers sum alike in any order, so
// this does not depend on how it is vectorized.
static inline float trv_q16_relative_length(const float *in, float largest) {
    const float steps = 2047;
    float factor = steps / largest;
    int32_t squares = 0;
    for (size_t i = 0; i < TRV_Q16_BLOCK; i++) {
        int32_t above = (int32_t)(fabsf(in[i]) * factor) + 1;
        squares += above * above;
    }
    return sqrtf((float)squares) / steps;
}

// Gives the scale, which a bf16 holds exactly. That is NaN if a value is not finite, and 0 if all
// are below 2^-100.
static inline float trv_q16_encode(int16_t *restrict codes, const float *restrict in) {
    int32_t magnitude = 0;
    for (size_t i = 0; i < TRV_Q16_BLOCK; i++) {
        magnitude = TRV_MAX(magnitude, (int32_t)(trv_f32_bits(in[i]) & INT32_MAX));
    }
    float largest = trv_f32_from_bits(magnitude);
    if (!isfinite(largest) || largest < 0x1p-100F) {
        memset(codes, 0, TRV_Q16_BLOCK * sizeof *codes);
        return isfinite(largest) ? 0 : NAN;
    }

    float least = trv_q16_relative_length(in, largest) / TRV_Q16_LENGTH * largest;
    float scale = trv_f32_from_bits((trv_f32_bits(least) + 0xFFFF) & 0xFFFF0000);

    // Floats next to 1.5 * 2^23 are 1 apart, so adding that rounds, and leaves the integer's bits.
    float factor = 1 / scale;
    for (size_t i = 0; i < TRV_Q16_BLOCK; i++) {
        codes[i] = (int16_t)trv_f32_bits(in[i] * factor + 0x1.8p23F);
    }
    return scale;
}

#endif
