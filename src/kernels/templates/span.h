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

SIMD_INLINE const trv_rounded_row *rounded_row(const trv_matmul_block *block, size_t token) {
    return (const void *)((const uint8_t *)block->tokens + token * block->token_pitch);
}

// Stores a group's results for `count` tokens from `first` on, and clears their totals for the
// next.
SIMD_INLINE void take_totals(const trv_matmul_block *block, size_t row, size_t first, size_t count,
                             vf32 (*totals)[GROUP_STRIPS]) {
    for (size_t token = first; token < first + count; token++) {
        vf32 scaled[GROUP_STRIPS];
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            scaled[strip] = totals[token][strip] * rounded_row(block, token)->scale;
            totals[token][strip] = (vf32){0};
        }
        store_group(block->out + token * block->out_pitch + row, scaled, block->row_count - row);
    }
}

#endif
