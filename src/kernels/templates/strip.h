// A strip is as many rows of a packed group as fit one vector, a row to each 32-bit lane. This file
// has what strips need on every tier. A tier defines STRIP_ROWS first, and the rest afterwards:
//
//   floats fused(a, b, c)                 a * b + c, rounded once
//   floats load_f16(p), load_bf16(p)      from an array of STRIP_ROWS
//   floats low_f16(words)                 from the low half of each lane
//   shorts unsigned_pairs(w, x)           w[2i] * x[2i] + w[2i+1] * x[2i+1], of bytes, x signed
//   shorts signed_pairs(w, x)             the same with w signed too, and x above -128
//   ints   widen_pairs(a, b)              the same, of signed 16-bit integers
//   words  look_up_levels(words)          trv_quant_levels of each byte
//   KEEP_IN_REGISTER(vector)              stops the compiler from reordering a chain of sums
#ifndef TRV_KERNELS_TEMPLATES_STRIP_H
#define TRV_KERNELS_TEMPLATES_STRIP_H

#include <string.h>

#include "kernels/matmul.h"

typedef uint32_t words __attribute__((vector_size(4 * STRIP_ROWS)));
typedef int32_t ints __attribute__((vector_size(4 * STRIP_ROWS)));
typedef uint16_t shorts __attribute__((vector_size(4 * STRIP_ROWS)));
typedef int16_t signed_shorts __attribute__((vector_size(4 * STRIP_ROWS)));
typedef float floats __attribute__((vector_size(4 * STRIP_ROWS)));

#define GROUP_STRIPS (TRV_GROUP_ROWS / STRIP_ROWS)

// Kernels are specialized by inlining with constant arguments, and tiles by unrolling.
#define SPECIALIZED static inline __attribute__((always_inline))
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

SPECIALIZED words load_words(const void *from) {
    words loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

SPECIALIZED floats load_floats(const void *from) {
    return (floats)load_words(from);
}

SPECIALIZED void store_floats(void *to, floats values) {
    memcpy(to, &values, sizeof values);
}

// The four bytes at `from` in every lane.
SPECIALIZED words broadcast(const void *from) {
    uint32_t word = 0;
    memcpy(&word, from, sizeof word);
    return (words){0} + word;
}

SPECIALIZED floats to_floats(ints values) {
    return __builtin_convertvector(values, floats);
}

// The address is an integer, because it may lie past the end of the weights.
SPECIALIZED void prefetch(uintptr_t address, size_t size) {
    for (size_t line = 0; line < size; line += 64) {
        __builtin_prefetch((const void *)(address + line));
    }
}

// Writes the sums of a group, of which only the first `count` may be wanted.
SPECIALIZED void store_group(float *out, const floats sums[GROUP_STRIPS], size_t count) {
    if (count >= TRV_GROUP_ROWS) {
        memcpy(out, sums, TRV_GROUP_ROWS * sizeof(float));
    } else {
        memcpy(out, sums, count * sizeof(float));
    }
}

// Tokens are shared evenly between tiles, so that no tile is left with only one.
SPECIALIZED size_t next_tile_size(size_t tokens_left, size_t tiles_left) {
    return (uint32_t)tokens_left / (uint32_t)tiles_left;
}

#endif
