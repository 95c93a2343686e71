// A strip is as many rows of a packed group as fit one vector, a row to each 32-bit lane. This file
// has what strips need beyond lanes.h. A tier includes it, and defines the primitives declared
// below and two macros:
//
//   KEEP_IN_REGISTER(vector)   stops the compiler from reordering a chain of sums, and spilling
//   UNROLLED_IF_TUNED          goes before a loop that only a tuned tier finds worth its size
//
// One with byte dot products first defines DOT_CENTRE: 128 if they take unsigned weights, and 0 if
// they take signed ones. It also defines CODE_WORDS, the words of a token that one load brings.
#ifndef TRV_KERNELS_TEMPLATES_STRIP_H
#define TRV_KERNELS_TEMPLATES_STRIP_H

#include "kernels/matmul.h"

typedef uint8_t vu8 __attribute__((vector_size(4 * LANES)));
typedef uint16_t vu16 __attribute__((vector_size(4 * LANES)));
typedef int16_t vi16 __attribute__((vector_size(4 * LANES)));

#define GROUP_STRIPS (TRV_GROUP_ROWS / LANES)
#define PART_WORDS (TRV_PART_DEPTH / 4)
#define NOT_UNROLLED _Pragma("GCC unroll 1")

SIMD_INLINE vf32 load_bf16(const uint16_t *from);

// The f16 in the low half of each lane.
SIMD_INLINE vf32 low_f16(vu32 pairs);

#if defined(DOT_CENTRE)
// CODE_WORDS words of a token's codes, as byte_dot wants them.
SIMD_INLINE vu32 load_codes(const int8_t *codes);

// Adds to each lane the products of its four weights with word `word` of the codes, a constant.
SIMD_INLINE vi32 byte_dot(vi32 sums, vu32 weights, vu32 codes, size_t word);

// The sum of each lane's signed bytes.
SIMD_INLINE vi32 sum_bytes(vu32 codes);

#else
// a * b + c, rounded once on every tier.
SIMD_INLINE vf32 fused(vf32 a, vf32 b, vf32 c);

// weights[2i] * codes[2i] + weights[2i+1] * codes[2i+1], of bytes. Codes are signed, and above
// -128.
SIMD_INLINE vu16 unsigned_pairs(vu32 weights, vu32 codes);
SIMD_INLINE vu16 signed_pairs(vu32 weights, vu32 codes);
#endif

// Adds a[2i] * b[2i] + a[2i+1] * b[2i+1], of signed 16-bit integers, to each lane. It wraps.
SIMD_INLINE vi32 pair_dot(vi32 sums, vu32 a, vu32 b);

// The nearest integers, which are within 127 of 0, in order.
SIMD_INLINE vu32 round_to_bytes(const vf32 values[4]);

// The trv_quant_levels of each byte.
SIMD_INLINE vu32 look_up_levels(vu32 indices);

SIMD_INLINE vu32 load_words(const void *from) {
    vu32 loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

// The four bytes at `from` in every lane.
SIMD_INLINE vu32 broadcast(const void *from) {
    uint32_t word = 0;
    memcpy(&word, from, sizeof word);
    return (vu32){0} + word;
}

SIMD_INLINE vi32 widen_pairs(vu16 a, vu16 b) {
    return pair_dot((vi32){0}, (vu32)a, (vu32)b);
}

// Bytes 0 and 2, or 1 and 3, of each lane, widened with their signs.
SIMD_INLINE vu16 even_bytes(vu32 bytes) {
    return (vu16)((vi16)((vu16)bytes << 8) >> 8);
}

SIMD_INLINE vu16 odd_bytes(vu32 bytes) {
    return (vu16)((vi16)bytes >> 8);
}

SIMD_INLINE vf32 to_floats(vi32 values) {
    return __builtin_convertvector(values, vf32);
}

// The address is an integer, because it may lie past the end of the weights.
SIMD_INLINE void prefetch(uintptr_t address, size_t size) {
    for (size_t line = 0; line < size; line += 64) {
        __builtin_prefetch((const void *)(address + line));
    }
}

// Writes the sums of a group, of which only the first `count` may be wanted.
SIMD_INLINE void store_group(float *out, const vf32 sums[GROUP_STRIPS], size_t count) {
    if (count < TRV_GROUP_ROWS) {
        memcpy(out, sums, count * sizeof(float));
        return;
    }
    UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
        simd_store(out + strip * LANES, sums[strip]);
    }
}

SIMD_INLINE const trv_rounded_row *rounded_row(const trv_matmul_block *block, size_t token) {
    return (const void *)((const uint8_t *)block->tokens + token * block->token_pitch);
}

// Stores a token's results for `strip_count` strips from `row` on, or for as many rows as the block
// has left, and clears their totals.
SIMD_INLINE void take_strips(const trv_matmul_block *block, size_t token, size_t row, vf32 *totals,
                             size_t strip_count) {
    float *out = block->out + token * block->out_pitch;
    float scale = rounded_row(block, token)->scale;
    size_t end = block->row_count;
    UNROLLED for (size_t strip = 0; strip < strip_count; strip++) {
        size_t first = row + strip * LANES;
        if (first < end) {
            simd_store_up_to(out + first, totals[strip] * scale, end - first);
        }
        totals[strip] = (vf32){0};
    }
}

// The same for a group, and `count` tokens from `first` on.
SIMD_INLINE void take_totals(const trv_matmul_block *block, size_t row, size_t first, size_t count,
                             vf32 (*totals)[GROUP_STRIPS]) {
    for (size_t token = first; token < first + count; token++) {
        take_strips(block, token, row, totals[token], GROUP_STRIPS);
    }
}

// Tiles are full, but for the last two, which share what is left so that neither has only one
// token.
SIMD_INLINE size_t next_tile_size(size_t tokens_left, size_t tiles_left, size_t full) {
    if (tiles_left > 2) {
        return full;
    }
    return tiles_left == 2 ? tokens_left / 2 : tokens_left;
}

#endif
