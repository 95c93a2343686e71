// Quantized weights times one token, straight from the packed blocks.
//
// This is bound by memory, which delivers most to a few distant streams that are read evenly. So
// each stream takes a run of groups, and the streams take turns a part at a time.
#include "kernels/templates/span.h"

enum {
    MOST_STREAMS = 4,
    PREFETCH_DISTANCE = 768,

    // A block is not read in order, so all of it is fetched during the one before. Two blocks of
    // each stream have to fit the L1 cache.
    STREAMS_CACHE_SIZE = 21 << 10,
};

// The same block of a few groups that lie `pitch` bytes apart.
typedef struct streams {
    const uint8_t *first;
    size_t pitch;
    size_t count;
} streams;

SIMD_INLINE size_t prefetch_distance(size_t block_size) {
    return TRV_MAX(PREFETCH_DISTANCE, TRV_GROUP_ROWS * block_size);
}

SIMD_INLINE vf32 multiply_signed_part(packed_strip strip, span_scales scales, size_t start,
                                      const trv_byte_part *part, vf32 total) {
    vi32 sum = {0};
    UNROLLED_IF_TUNED for (size_t step = 0; step < TRV_PART_DEPTH; step += 4) {
        vu16 pairs = signed_pairs(read_codes(strip, start + step), broadcast(part->codes + step));
        sum += widen_pairs(pairs, (vu16){0} + 1);
        KEEP_IN_REGISTER(sum);
    }
    return finish_signed(total, sum, read_span_scales(strip, scales, start).scale,
                         &part->float_multiplier);
}

SIMD_INLINE vf32 multiply_part(packed_strip strip, span_scales scales, size_t start,
                               const trv_byte_part *part, vf32 total) {
    layout kind = layout_of(strip.dtype);
    if (kind == SIGNED_32) {
        return multiply_signed_part(strip, scales, start, part, total);
    }

    size_t span_depth = TRV_PART_DEPTH / spans_per_part(kind);
    UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
        size_t first = span * span_depth;
        vu16 pairs = start_pairs(kind, trv_quant_types[strip.dtype].codes.centre, part, span);
        UNROLLED for (size_t step = 0; step < span_depth; step += 4) {
            pairs += unsigned_pairs(read_codes(strip, start + first + step),
                                    broadcast(part->codes + first + step));
            KEEP_IN_REGISTER(pairs);
        }
        total = finish_pairs(kind, total, pairs, read_span_scales(strip, scales, start + first),
                             part, span);
    }
    return total;
}

SIMD_INLINE void multiply_blocks(trv_dtype dtype, size_t block_size, streams at,
                                 const trv_byte_part *parts, vf32 (*totals)[GROUP_STRIPS]) {
    size_t share = LANES * block_size / parts_per_block(dtype);
    span_scales scales[MOST_STREAMS][GROUP_STRIPS];

    UNROLLED_IF_TUNED for (size_t part = 0; part < parts_per_block(dtype); part++) {
        NOT_UNROLLED for (size_t stream = 0; stream < at.count; stream++) {
            const uint8_t *packed = at.first + stream * at.pitch;
            uintptr_t ahead = (uintptr_t)packed + prefetch_distance(block_size);

            NOT_UNROLLED for (size_t index = 0; index < GROUP_STRIPS; index++) {
                packed_strip strip = {dtype, packed, index};
                prefetch(ahead + (part * GROUP_STRIPS + index) * share, share);
                if (part == 0) {
                    scales[stream][index] = read_block_scales(strip);
                }
                totals[stream][index] =
                    multiply_part(strip, scales[stream][index], part * TRV_PART_DEPTH, &parts[part],
                                  totals[stream][index]);
            }
        }
    }
}

// One group of each stream.
typedef void streams_kernel(streams at, const trv_byte_part *parts, size_t part_count,
                            vf32 (*totals)[GROUP_STRIPS]);

SIMD_INLINE void multiply_streams(trv_dtype dtype, size_t block_size, streams at,
                                  const trv_byte_part *parts, size_t part_count,
                                  vf32 (*totals)[GROUP_STRIPS]) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        multiply_blocks(dtype, block_size, at, parts + part, totals);
        at.first += TRV_GROUP_ROWS * block_size;
    }
}

static void multiply_one_token(const trv_matmul_block *block, streams_kernel *kernel) {
    const trv_rounded_row *token = block->tokens;
    size_t row_size = trv_dtype_bytes(block->dtype, block->depth);
    size_t distance = prefetch_distance(trv_dtype_size(block->dtype));
    size_t stream_count = TRV_MIN(STREAMS_CACHE_SIZE / (2 * distance), MOST_STREAMS);
    size_t run = trv_round_up(trv_divide_up(block->row_count, stream_count), TRV_GROUP_ROWS);

    streams at = {block->weights, run * row_size};
    for (size_t line = 0; line < distance; line += 64) {
        for (size_t stream = 0; stream < stream_count; stream++) {
            prefetch((uintptr_t)at.first + stream * at.pitch + line, 1);
        }
    }

    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        vf32 totals[MOST_STREAMS][GROUP_STRIPS] = {0};
        at.count = trv_divide_up(block->row_count - first, run);
        kernel(at, (const trv_byte_part *)token->parts, block->depth / TRV_PART_DEPTH, totals);
        at.first += TRV_GROUP_ROWS * row_size;

        for (size_t stream = 0, row = first; stream < at.count; stream++, row += run) {
            store_totals(block->out + row, totals[stream], token->scale, block->row_count - row);
        }
    }
}
