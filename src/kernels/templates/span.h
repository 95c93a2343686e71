// The arithmetic of one span of quantized weights, which the loops for few tokens and for many
// share, and so give the same bits.
#ifndef TRV_KERNELS_TEMPLATES_SPAN_H
#define TRV_KERNELS_TEMPLATES_SPAN_H

#include "kernels/templates/unpack.h"

// The index of a span's bias and sum in a trv_byte_part.
SIMD_INLINE size_t span_slot(layout kind, size_t span) {
    return spans_per_part(kind) == 1 ? 0 : 1 + span;
}

// Unsigned codes are summed in pairs of 16 bits, which may wrap on their way to a total that fits.
// The sums start at what centres the codes around `centre`.
SIMD_INLINE vu16 start_pairs(layout kind, unsigned centre, const trv_byte_part *part, size_t span) {
    if (centre_of(kind) == 0) {
        return (vu16){0};
    }
    vi16 bias = (vi16)broadcast(part->biases[span_slot(kind, span)]);
    return (vu16)(bias >> __builtin_ctz(centre_of(kind) / centre));
}

SIMD_INLINE vf32 finish_pairs(layout kind, vf32 total, vu16 pairs, span_scales scales,
                              const trv_byte_part *part, size_t span) {
    vf32 product = to_floats(widen_pairs(pairs, (vu16)broadcast(part->multiplier)));
    total = fused(product, scales.scale, total);
    if (is_affine(kind)) {
        total = fused((vf32)broadcast(&part->sums[span_slot(kind, span)]), scales.offset, total);
    }
    return total;
}

// Signed codes are summed in 32 bits.
SIMD_INLINE vf32 finish_signed(vf32 total, vi32 sum, vf32 scale, const float *multiplier) {
    return fused(to_floats(sum) * (vf32)broadcast(multiplier), scale, total);
}

// ---- For matmul_streams.h ----

typedef trv_byte_part stream_part;

#define MOST_STREAM_TOKENS 8
#define FOR_STREAM_STRIPS NOT_UNROLLED

// With more tokens than this, a panel pays for its unpacking. That of signed codes costs most.
SIMD_INLINE size_t most_stream_tokens(trv_dtype dtype) {
    return layout_of(dtype) == SIGNED_32 ? MOST_STREAM_TOKENS : 3;
}

SIMD_INLINE vu32 read_stream_codes(packed_strip strip, size_t index) {
    return read_codes(strip, index);
}

// `words` are the span's codes.
SIMD_INLINE vf32 multiply_span(trv_dtype dtype, const vu32 *words, span_scales scales,
                               const trv_byte_part *part, size_t span, vf32 total) {
    layout kind = layout_of(dtype);
    size_t word_count = PART_WORDS / spans_per_part(kind);
    const int8_t *codes = part->codes + 4 * span * word_count;

    if (kind == SIGNED_32) {
        vi32 sum = {0};
        UNROLLED for (size_t word = 0; word < word_count; word++) {
            sum +=
                widen_pairs(signed_pairs(words[word], broadcast(codes + 4 * word)), (vu16){0} + 1);
            KEEP_IN_REGISTER(sum);
        }
        return finish_signed(total, sum, scales.scale, &part->float_multiplier);
    }

    vu16 pairs = start_pairs(kind, trv_quant_types[dtype].codes.centre, part, span);
    UNROLLED for (size_t word = 0; word < word_count; word++) {
        pairs += unsigned_pairs(words[word], broadcast(codes + 4 * word));
        KEEP_IN_REGISTER(pairs);
    }
    return finish_pairs(kind, total, pairs, scales, part, span);
}

#endif
