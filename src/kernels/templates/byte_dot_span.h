// The arithmetic of one span of quantized weights, for a tier with byte dot products. The loops for
// few tokens and for many share it, and it gives the bits of span.h.
//
// A sum starts at the bits of SUM_BASE, and so is at all times the float SUM_BASE + sum, with no
// conversion. No sum is beyond 32 * 127 * 128, which is within the 2^22 that this allows.
#ifndef TRV_KERNELS_TEMPLATES_BYTE_DOT_SPAN_H
#define TRV_KERNELS_TEMPLATES_BYTE_DOT_SPAN_H

#include "kernels/templates/unpack.h"

#define SUM_BASE 0x1.8p23F
#define SUM_BASE_BITS 0x4B400000

// The centre that a trv_dot_part's starts are for.
#define STARTS_CENTRE 128

// The index of a span's start and sum in a trv_dot_part.
SIMD_INLINE size_t span_slot(layout kind, size_t span) {
    return spans_per_part(kind) == 1 ? 0 : 1 + span;
}

// The codes of weights `index` to `index` + 3, as bytes that stand for the level 0 at `centre`.
SIMD_INLINE vu32 read_centred_codes(packed_strip strip, size_t index, unsigned centre) {
    uint8_t change = centre - trv_quant_types[strip.dtype].codes.centre;
    return (vu32)((vu8)read_codes(strip, index) + change);
}

// Takes off what weights that are too large by `centre`, 0 or a power of two, will add.
SIMD_INLINE vi32 start_sum(unsigned centre, const trv_dot_part *part, size_t slot) {
    if (centre == 0 && THIS_ISA == TRV_ISA_NEON) {
        // Loaded for each sum, since a copy of a register would take the place of a dot product.
        static const int32_t bases[LANES]
            __attribute__((aligned(sizeof(vi32)))) = {[0 ... LANES - 1] = SUM_BASE_BITS};
        return *(const volatile vi32 *)bases;
    }
    if (centre == 0) {
        return (vi32){0} + SUM_BASE_BITS;
    }
    int shift = __builtin_ctz(STARTS_CENTRE / centre);
    return ((vi32)broadcast(&part->starts[slot]) >> shift) +
           (SUM_BASE_BITS - (SUM_BASE_BITS >> shift));
}

// Either way, multiplier * sum is rounded once: SUM_BASE * multiplier has only 17 bits. NEON's
// fused instruction overwrites its addend, so there the second way would need a copy of it.
SIMD_INLINE vf32 add_sum(vf32 total, vi32 sum, vf32 scale, const trv_dot_part *part) {
    vf32 product = THIS_ISA == TRV_ISA_NEON ? ((vf32)sum - SUM_BASE) * part->multiplier
                                            : simd_fma((vf32)sum, simd_splat(part->multiplier),
                                                       simd_splat(part->excess));
    return simd_fma(product, scale, total);
}

SIMD_INLINE vf32 add_offset(vf32 total, vf32 offset, const trv_dot_part *part, size_t slot) {
    return simd_fma_by(offset, part->sums[slot], total);
}

SIMD_INLINE const trv_dot_part *parts_of_token(const trv_matmul_block *block, size_t token) {
    return (const trv_dot_part *)rounded_row(block, token)->parts;
}

// ---- For matmul_streams.h ----

typedef trv_dot_part stream_part;

// NEON has four strips to a group, which share a token's codes if they are written out. That leaves
// no registers to keep the weights for a second token.
#if LANES == 4
#define MOST_STREAM_TOKENS 1
#define FOR_STREAM_STRIPS UNROLLED
#else
#define MOST_STREAM_TOKENS 8
#define FOR_STREAM_STRIPS NOT_UNROLLED
#endif

// With more tokens than this, a panel pays for its unpacking. Codes of eight bits wait for memory
// longest.
SIMD_INLINE size_t most_stream_tokens(trv_dtype dtype) {
    return TRV_MIN(dtype == TRV_Q8_0 ? 8 : 4, MOST_STREAM_TOKENS);
}

// Small codes are taken as they are stored, since they are the same bytes with a sign or without.
SIMD_INLINE unsigned stream_centre(trv_dtype dtype) {
    return layout_of(dtype) == SIGNED_32 ? DOT_CENTRE : trv_quant_types[dtype].codes.centre;
}

SIMD_INLINE vu32 read_stream_codes(packed_strip strip, size_t index) {
    return read_centred_codes(strip, index, stream_centre(strip.dtype));
}

// `words` are the span's codes.
SIMD_INLINE vf32 multiply_span(trv_dtype dtype, const vu32 *words, span_scales scales,
                               const trv_dot_part *part, size_t span, vf32 total) {
    layout kind = layout_of(dtype);
    size_t word_count = PART_WORDS / spans_per_part(kind);
    size_t slot = span_slot(kind, span);

    // On x86 a dot product waits four cycles for the one before, so a long span takes two chains.
    size_t chains = THIS_ISA != TRV_ISA_NEON && word_count == PART_WORDS ? 2 : 1;
    vi32 sums[2] = {start_sum(stream_centre(dtype), part, slot)};
    UNROLLED for (size_t word = 0; word < word_count; word++) {
        vi32 *sum = &sums[word % chains];
        size_t first = span * word_count + word / CODE_WORDS * CODE_WORDS;
        *sum = byte_dot(*sum, words[word], load_codes(part->codes + 4 * first), word % CODE_WORDS);
    }
    total = add_sum(total, sums[0] + sums[1], scales.scale, part);
    return is_affine(kind) ? add_offset(total, scales.offset, part, slot) : total;
}

#endif
