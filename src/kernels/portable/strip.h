// The operations on strips of templates/strip.h, in the 16-byte vectors that every processor has.
#ifndef TRV_KERNELS_PORTABLE_STRIP_H
#define TRV_KERNELS_PORTABLE_STRIP_H

#include "tensor/half.h"

#define STRIP_ROWS 4
#include "kernels/templates/strip.h"

#if defined(__aarch64__)
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+w"(vector))
#else
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))
#endif

// Without the instruction, this is four calls, which are better made from one place.
#if defined(__FP_FAST_FMAF) || defined(__aarch64__)
SPECIALIZED
#else
static __attribute__((noinline))
#endif
floats fused(floats a, floats b, floats c) {
    return (floats){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                    fmaf(a[3], b[3], c[3])};
}

SPECIALIZED words load_halves(const void *from) {
    uint16_t __attribute__((vector_size(2 * STRIP_ROWS))) halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, words);
}

SPECIALIZED floats low_f16(words pairs) {
    ints magnitude = (ints)(pairs & 0x7FFF);
    ints is_subnormal = magnitude < 0x400;
    ints rebias = (ints){0} + ((127 - 15) << 23);

    ints normal = (magnitude << 13) + rebias + ((magnitude >= 0x7C00) & rebias);
    ints subnormal = (ints)(to_floats(magnitude) * 0x1p-24F);
    words bits = (words)((subnormal & is_subnormal) | (normal & ~is_subnormal));
    return (floats)(bits | (pairs & 0x8000) << 16);
}

SPECIALIZED floats load_f16(const void *from) {
    return low_f16(load_halves(from));
}

SPECIALIZED floats load_bf16(const void *from) {
    return (floats)(load_halves(from) << 16);
}

SPECIALIZED shorts even_bytes(words bytes) {
    return (shorts)((signed_shorts)((shorts)bytes << 8) >> 8);
}

SPECIALIZED shorts odd_bytes(words bytes) {
    return (shorts)((signed_shorts)bytes >> 8);
}

SPECIALIZED shorts signed_pairs(words weights, words codes) {
    return even_bytes(weights) * even_bytes(codes) + odd_bytes(weights) * odd_bytes(codes);
}

SPECIALIZED shorts unsigned_pairs(words weights, words codes) {
    shorts pairs = (shorts)weights;
    return (pairs & 0xFF) * even_bytes(codes) + (pairs >> 8) * odd_bytes(codes);
}

// Both halves of a lane of `b` are the same wherever this is used.
SPECIALIZED ints widen_pairs(shorts a, shorts b) {
    return (((ints)((words)a << 16) >> 16) + ((ints)a >> 16)) * ((ints)b >> 16);
}

static inline words look_up_levels(words indices) {
    int8_t bytes[sizeof indices];
    memcpy(bytes, &indices, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = trv_quant_levels[bytes[i]];
    }
    return load_words(bytes);
}

#endif
