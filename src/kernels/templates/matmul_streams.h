// Quantized weights times a few tokens, straight from the packed blocks.
//
// This is bound by memory, which on most processors delivers most to a few distant streams that are
// read evenly. So each stream takes a run of groups, and the streams take turns a part at a time.
// A lone stream is prefetched much further ahead, and so on into the next task's weights.
//
// The arithmetic comes from span.h or byte_dot_span.h, whichever was included before.

enum {
    MOST_STREAMS = 4,
    PREFETCH_DISTANCE = 768,
    NEAR_LONE_DISTANCE = 3072,
    FAR_LONE_DISTANCE = 8192,

    // A block is not read in order, so all of it is fetched during the one before. Two blocks of
    // each stream have to fit the L1 cache.
    STREAMS_CACHE_SIZE = 21 << 10,
};

// The same block of a few groups that lie `pitch` bytes apart, and the same part of each token.
typedef struct streams {
    const uint8_t *first;
    size_t pitch;
    size_t count;
    size_t distance; // Of prefetching, or 0 for none.

    const stream_part *parts;
    size_t token_pitch; // In parts.
    size_t token_count;
} streams;

typedef vf32 stream_totals[MOST_STREAM_TOKENS][GROUP_STRIPS];

SIMD_INLINE void multiply_part(packed_strip strip, span_scales scales, streams at, size_t part,
                               stream_totals totals) {
    size_t span_count = spans_per_part(layout_of(strip.dtype));
    UNROLLED_IF_TUNED for (size_t span = 0; span < span_count; span++) {
        size_t start = part * TRV_PART_DEPTH + span * 16;
        span_scales line = read_span_scales(strip, scales, start);
        vu32 words[PART_WORDS];
        UNROLLED for (size_t word = 0; word < PART_WORDS / span_count; word++) {
            words[word] = read_stream_codes(strip, start + 4 * word);
        }

        size_t token = 0;
        NOT_UNROLLED do {
            vf32 *total = &totals[token][strip.index];
            *total = multiply_span(strip.dtype, words, line,
                                   at.parts + token * at.token_pitch + part, span, *total);
        }
        while (MOST_STREAM_TOKENS > 1 && ++token < at.token_count)
            ;
    }
}

// Nothing is stored until every strip is done, so the token's codes are broadcast once for all.
SIMD_INLINE void multiply_part_by_one(packed_strip strip, const span_scales *scales, streams at,
                                      size_t part, stream_totals totals) {
    stream_totals sums;
    at.token_count = 1;
    UNROLLED for (strip.index = 0; strip.index < GROUP_STRIPS; strip.index++) {
        sums[0][strip.index] = totals[0][strip.index];
        multiply_part(strip, scales[strip.index], at, part, sums);
    }
    UNROLLED for (size_t index = 0; index < GROUP_STRIPS; index++) {
        totals[0][index] = sums[0][index];
    }
}

SIMD_INLINE void multiply_blocks(trv_dtype dtype, size_t block_size, streams at, bool is_by_one,
                                 stream_totals *totals) {
    size_t share = TRV_GROUP_ROWS * block_size / parts_per_block(dtype);
    span_scales scales[MOST_STREAMS][GROUP_STRIPS];

    UNROLLED_IF_TUNED for (size_t part = 0; part < parts_per_block(dtype); part++) {
        NOT_UNROLLED for (size_t stream = 0; stream < at.count; stream++) {
            packed_strip strip = {dtype, at.first + stream * at.pitch};
            if (at.distance > 0) {
                prefetch((uintptr_t)strip.block + at.distance + part * share, share);
            }
            if (part == 0) {
                UNROLLED for (strip.index = 0; strip.index < GROUP_STRIPS; strip.index++) {
                    scales[stream][strip.index] = read_block_scales(strip);
                }
            }

            if (is_by_one) {
                multiply_part_by_one(strip, scales[stream], at, part, totals[stream]);
                continue;
            }
            FOR_STREAM_STRIPS for (strip.index = 0; strip.index < GROUP_STRIPS; strip.index++) {
                multiply_part(strip, scales[stream][strip.index], at, part, totals[stream]);
            }
        }
    }
}

// One token has a loop of its own, which is a quarter faster, in the types that most files have.
SIMD_INLINE bool has_loop_for_one(trv_dtype dtype) {
    bool is_common = dtype == TRV_Q4_0 || dtype == TRV_Q5_0 || dtype == TRV_Q8_0 ||
                     dtype == TRV_Q4_K || dtype == TRV_Q6_K;
    const trv_isa isa = THIS_ISA;
    return is_common && MOST_STREAM_TOKENS > 1 && isa != TRV_ISA_PORTABLE;
}

// One group of each stream.
typedef void streams_kernel(const streams *at, size_t part_count, stream_totals *totals);

SIMD_INLINE void multiply_streams(trv_dtype dtype, size_t block_size, streams at, size_t part_count,
                                  stream_totals *totals) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        if (has_loop_for_one(dtype) && at.token_count == 1) {
            multiply_blocks(dtype, block_size, at, true, totals);
        } else {
            multiply_blocks(dtype, block_size, at, false, totals);
        }
        at.first += TRV_GROUP_ROWS * block_size;
        at.parts += parts_per_block(dtype);
    }
}

static size_t prefetch_distance(const trv_matmul_block *block) {
    switch (block->read_pattern) {
    case TRV_READ_ONE_STREAM_FAR:
        return FAR_LONE_DISTANCE;
    case TRV_READ_ONE_STREAM_NEAR:
        // One token reads Q8_0 so evenly that the processor's own prefetcher does better.
        return block->dtype == TRV_Q8_0 && block->token_count == 1 ? 0 : NEAR_LONE_DISTANCE;
    default:
        return TRV_MAX(PREFETCH_DISTANCE, TRV_GROUP_ROWS * trv_dtype_size(block->dtype));
    }
}

static void multiply_in_streams(const trv_matmul_block *block, streams_kernel *kernel) {
    size_t row_size = trv_dtype_bytes(block->dtype, block->depth);
    size_t distance = prefetch_distance(block);
    size_t stream_count = block->read_pattern == TRV_READ_SEVERAL_STREAMS
                              ? TRV_MIN(STREAMS_CACHE_SIZE / (2 * distance), MOST_STREAMS)
                              : 1;
    size_t run = trv_round_up(trv_divide_up(block->row_count, stream_count), TRV_GROUP_ROWS);

    streams at = {block->weights,
                  run * row_size,
                  0,
                  distance,
                  (const stream_part *)rounded_row(block, 0)->parts,
                  block->token_pitch / sizeof(stream_part),
                  block->token_count};
    for (size_t line = 0; line < distance; line += 64) {
        for (size_t stream = 0; stream < stream_count; stream++) {
            prefetch((uintptr_t)at.first + stream * at.pitch + line, 1);
        }
    }

    stream_totals *totals = memset(block->scratch, 0, MOST_STREAMS * sizeof *totals);
    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        at.count = trv_divide_up(block->row_count - first, run);
        kernel(&at, block->depth / TRV_PART_DEPTH, totals);
        at.first += TRV_GROUP_ROWS * row_size;

        for (size_t stream = 0; stream < at.count; stream++) {
            take_totals(block, first + stream * run, 0, block->token_count, totals[stream]);
        }
    }
}
