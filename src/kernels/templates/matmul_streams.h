// Quantized weights times a few tokens, straight from the packed blocks.
//
// This is bound by memory, which delivers most to a few distant streams that are read evenly. So
// each stream takes a run of groups, and the streams take turns a part at a time.
//
// The arithmetic comes from span.h or byte_dot_span.h, whichever was included before.

enum {
    MOST_STREAMS = 4,
    PREFETCH_DISTANCE = 768,

    // A block is not read in order, so all of it is fetched during the one before. Two blocks of
    // each stream have to fit the L1 cache.
    STREAMS_CACHE_SIZE = 21 << 10,
};

// The same block of a few groups that lie `pitch` bytes apart, and the same part of each token.
typedef struct streams {
    const uint8_t *first;
    size_t pitch;
    size_t count;

    const stream_part *parts;
    size_t token_pitch; // In parts.
    size_t token_count;
} streams;

typedef vf32 stream_totals[MOST_STREAM_TOKENS][GROUP_STRIPS];

SIMD_INLINE size_t prefetch_distance(size_t block_size) {
    return TRV_MAX(PREFETCH_DISTANCE, TRV_GROUP_ROWS * block_size);
}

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

SIMD_INLINE void multiply_blocks(trv_dtype dtype, size_t block_size, streams at,
                                 stream_totals *totals) {
    size_t share = LANES * block_size / parts_per_block(dtype);
    span_scales scales[MOST_STREAMS][GROUP_STRIPS];

    UNROLLED_IF_TUNED for (size_t part = 0; part < parts_per_block(dtype); part++) {
        NOT_UNROLLED for (size_t stream = 0; stream < at.count; stream++) {
            const uint8_t *packed = at.first + stream * at.pitch;
            uintptr_t ahead = (uintptr_t)packed + prefetch_distance(block_size);

            FOR_STREAM_STRIPS for (size_t index = 0; index < GROUP_STRIPS; index++) {
                packed_strip strip = {dtype, packed, index};
                prefetch(ahead + (part * GROUP_STRIPS + index) * share, share);
                if (part == 0) {
                    scales[stream][index] = read_block_scales(strip);
                }
                multiply_part(strip, scales[stream][index], at, part, totals[stream]);
            }
        }
    }
}

// One group of each stream.
typedef void streams_kernel(const streams *at, size_t part_count, stream_totals *totals);

SIMD_INLINE void multiply_streams(trv_dtype dtype, size_t block_size, streams at, size_t part_count,
                                  stream_totals *totals) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        multiply_blocks(dtype, block_size, at, totals);
        at.first += TRV_GROUP_ROWS * block_size;
        at.parts += parts_per_block(dtype);
    }
}

static void multiply_in_streams(const trv_matmul_block *block, streams_kernel *kernel) {
    size_t row_size = trv_dtype_bytes(block->dtype, block->depth);
    size_t distance = prefetch_distance(trv_dtype_size(block->dtype));
    size_t stream_count = TRV_MIN(STREAMS_CACHE_SIZE / (2 * distance), MOST_STREAMS);
    size_t run = trv_round_up(trv_divide_up(block->row_count, stream_count), TRV_GROUP_ROWS);

    streams at = {block->weights,
                  run * row_size,
                  0,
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
