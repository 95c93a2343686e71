// Matmul with quantized weights, over a tier's strips.
//
// A single token is multiplied straight from the packed blocks. For more tokens, a stretch of one
// group is first unpacked into a panel in the L1 cache, in one of a few layouts, and there is one
// tile loop for each layout. Both ways share the arithmetic of a span, and so give the same bits.
#include "kernels/templates/unpack.h"

#ifndef TT
#define TT 5
#endif
#ifndef PP
#define PP 16
#endif
#ifndef PD
#define PD 1024
#endif
#ifndef KD
#define KD 4
#endif
#ifndef SU
#define SU NOT_UNROLLED
#endif
#ifndef NS
#define NS 4
#endif
enum {
    PART_WORDS = TRV_PART_DEPTH / 4,
    TILE_STRIPS = 2,
    TILE_TOKENS = TT,
    PANEL_PARTS = PP,

    // A single token is bound by memory, which delivers most to several distant streams.
    STREAMS = NS,
    PREFETCH_DISTANCE = PD,
};

SIMD_INLINE size_t parts_per_block(trv_dtype dtype) {
    return trv_quant_types[dtype].sub_scales == TRV_SUB_SCALES_NONE ? 1 : 8;
}

// The index of a span's bias and sum in a trv_quantized_part.
SIMD_INLINE size_t span_slot(layout kind, size_t span) {
    return spans_per_part(kind) == 1 ? 0 : 1 + span;
}

// A span's integer sums are 32 bits wide for signed codes, and otherwise pairs of 16 bits, which
// may wrap on their way to a total that fits. They start at what centres codes around `centre`.
SIMD_INLINE vu32 start_span(layout kind, unsigned centre, const trv_quantized_part *part,
                            size_t span) {
    if (centre_of(kind) == 0) {
        return (vu32){0};
    }
    vi16 bias = (vi16)broadcast(part->biases[span_slot(kind, span)]);
    return (vu32)(bias >> __builtin_ctz(centre_of(kind) / centre));
}

SIMD_INLINE vu32 add_products(layout kind, vu32 sum, vu32 weights, vu32 codes) {
    if (kind == SIGNED_32) {
        return sum + (vu32)widen_pairs(signed_pairs(weights, codes), (vu16){0} + 1);
    }
    return (vu32)((vu16)sum + unsigned_pairs(weights, codes));
}

SIMD_INLINE vf32 finish_span(layout kind, vf32 total, vu32 sum, block_scales scales,
                             const trv_quantized_part *part, size_t span) {
    vf32 product = kind == SIGNED_32
                       ? to_floats((vi32)sum) * (vf32)broadcast(&part->float_multiplier)
                       : to_floats(widen_pairs((vu16)sum, (vu16)broadcast(part->multiplier)));
    total = fused(product, scales.scale, total);
    if (is_affine(kind)) {
        total = fused((vf32)broadcast(&part->sums[span_slot(kind, span)]), scales.offset, total);
    }
    return total;
}

static void store_totals(float *out, vf32 totals[GROUP_STRIPS], float scale, size_t count) {
    vf32 scaled[GROUP_STRIPS];
    UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
        scaled[strip] = totals[strip] * scale;
    }
    store_group(out, scaled, count);
}

// ---- One token ----

SIMD_INLINE vf32 multiply_part(packed_strip strip, block_scales scales, size_t start,
                               const trv_quantized_part *part, vf32 total) {
    layout kind = layout_of(strip.dtype);
    size_t span_depth = TRV_PART_DEPTH / spans_per_part(kind);

    UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
        size_t first = span * span_depth;
        vu32 sum = start_span(kind, trv_quant_types[strip.dtype].codes.centre, part, span);
        UNROLLED for (size_t step = 0; step < span_depth; step += 4) {
            vu32 codes = broadcast(part->codes + first + step);
            sum = add_products(kind, sum, read_codes(strip, start + first + step), codes);
            KEEP_IN_REGISTER(sum);
        }
        total = finish_span(kind, total, sum, read_span_scales(strip, scales, start + first), part,
                            span);
    }
    return total;
}

// One block from each stream. The streams take turns a part at a time, and prefetch as they go.
SIMD_INLINE void multiply_streams(trv_dtype dtype, size_t block_size, const uint8_t *weights,
                                  size_t stream_pitch, size_t stream_count,
                                  const trv_quantized_part *parts, vf32 (*totals)[GROUP_STRIPS]) {
    size_t part_count = parts_per_block(dtype);
    size_t strip_size = LANES * block_size / part_count;
    size_t distance =
        PREFETCH_DISTANCE + (part_count > 1 ? TRV_GROUP_ROWS * block_size * KD / 4 : 0);
    block_scales scales[STREAMS][GROUP_STRIPS];

    UNROLLED_IF_TUNED for (size_t part = 0; part < part_count; part++) {
        NOT_UNROLLED for (size_t stream = 0; stream < stream_count; stream++) {
            const uint8_t *packed = weights + stream * stream_pitch;
            prefetch((uintptr_t)packed + distance + part * GROUP_STRIPS * strip_size,
                     GROUP_STRIPS * strip_size);
            SU for (size_t index = 0; index < GROUP_STRIPS; index++) {
                packed_strip strip = {dtype, packed, index};
                if (part == 0) {
                    scales[stream][index] = read_block_scales(strip);
                }
                totals[stream][index] =
                    multiply_part(strip, scales[stream][index], part * TRV_PART_DEPTH, &parts[part],
                                  totals[stream][index]);
            }
            __asm__ volatile("" ::: "memory");
        }
    }
}

// Each stream takes a run of groups, and the streams take turns a block at a time.
SIMD_INLINE void multiply_vector(trv_dtype dtype, size_t block_size,
                                 const trv_matmul_block *block) {
    const trv_quantized_row *token = block->tokens;
    const trv_quantized_part *end = token->parts + block->depth / TRV_PART_DEPTH;
    size_t row_size = trv_dtype_bytes(dtype, block->depth);
    size_t run = trv_round_up(trv_divide_up(block->row_count, STREAMS), TRV_GROUP_ROWS);

    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        vf32 totals[STREAMS][GROUP_STRIPS] = {0};
        size_t stream_count = trv_divide_up(block->row_count - first, run);
        const uint8_t *weights = (const uint8_t *)block->weights + first * row_size;

        for (const trv_quantized_part *parts = token->parts; parts < end;
             parts += parts_per_block(dtype), weights += TRV_GROUP_ROWS * block_size) {
            multiply_streams(dtype, block_size, weights, run * row_size, stream_count, parts,
                             totals);
        }

        for (size_t stream = 0; stream < stream_count; stream++) {
            size_t row = first + stream * run;
            store_totals(block->out + row, totals[stream], token->scale, block->row_count - row);
        }
    }
}

// ---- Several tokens ----

// 32 columns of a group, unpacked.
typedef struct panel_part {
    vu32 codes[PART_WORDS][GROUP_STRIPS];
    struct {
        vf32 scales[GROUP_STRIPS];
        vf32 offsets[GROUP_STRIPS];
    } spans[2];
} panel_part;

typedef struct panel {
    panel_part parts[PANEL_PARTS];
    vf32 totals[TRV_MATMUL_MAX_TOKENS][GROUP_STRIPS];
} panel;

_Static_assert(sizeof(panel) <= TRV_MATMUL_SCRATCH_SIZE, "the panel must fit the scratch memory");

SIMD_INLINE void unpack_strip(packed_strip strip, panel_part *parts) {
    layout kind = layout_of(strip.dtype);
    unsigned recentring =
        (centre_of(kind) - trv_quant_types[strip.dtype].codes.centre) * 0x01010101U;
    block_scales scales = read_block_scales(strip);

    UNROLLED_IF_TUNED for (size_t part = 0; part < parts_per_block(strip.dtype); part++) {
        vu32 codes[PART_WORDS];
        UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
            codes[word] = read_codes(strip, part * TRV_PART_DEPTH + 4 * word) + recentring;
        }
        UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
            parts[part].codes[word][strip.index] = codes[word];
        }
        UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
            block_scales line = read_span_scales(strip, scales, part * TRV_PART_DEPTH + 16 * span);
            parts[part].spans[span].scales[strip.index] = line.scale;
            if (is_affine(kind)) {
                parts[part].spans[span].offsets[strip.index] = line.offset;
            }
        }
    }
}

SIMD_INLINE void unpack_panel(trv_dtype dtype, size_t block_size, panel_part *parts,
                              const uint8_t *packed, size_t part_count) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        NOT_UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            unpack_strip((packed_strip){dtype, packed, strip}, parts + part);
        }
        packed += TRV_GROUP_ROWS * block_size;
    }
}

// A panel times a few tokens. On the way it prefetches `ahead_step` bytes for each part.
typedef struct tile {
    const panel_part *parts;
    size_t part_count;
    const uint8_t *tokens; // The first token's first part.
    size_t token_pitch;
    vf32 (*totals)[GROUP_STRIPS];
    uintptr_t ahead;
    size_t ahead_step;
} tile;

SIMD_INLINE void multiply_span(layout kind, size_t token_count, const panel_part *weights,
                               const trv_quantized_part *const parts[], size_t span,
                               size_t first_strip, vf32 (*totals)[GROUP_STRIPS]) {
    vu32 sums[TILE_TOKENS][TILE_STRIPS];
    size_t span_words = PART_WORDS / spans_per_part(kind);

    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            sums[token][strip] = start_span(kind, centre_of(kind), parts[token], span);
        }
    }

    UNROLLED_IF_TUNED for (size_t step = 0; step < span_words; step++) {
        size_t word = span * span_words + step;
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            vu32 codes = broadcast(parts[token]->codes + 4 * word);
            UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
                vu32 sum = add_products(kind, sums[token][strip],
                                        weights->codes[word][first_strip + strip], codes);
                KEEP_IN_REGISTER(sum);
                sums[token][strip] = sum;
            }
        }
    }

    block_scales scales[TILE_STRIPS];
    UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
        scales[strip].scale = weights->spans[span].scales[first_strip + strip];
        scales[strip].offset =
            is_affine(kind) ? weights->spans[span].offsets[first_strip + strip] : (vf32){0};
    }
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        vf32 *total = &totals[token][first_strip];
        vf32 finished[TILE_STRIPS];
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            finished[strip] = finish_span(kind, total[strip], sums[token][strip], scales[strip],
                                          parts[token], span);
        }
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            total[strip] = finished[strip];
        }
    }
}

SIMD_INLINE void multiply_tile(layout kind, size_t token_count, tile at) {
    for (size_t part = 0; part < at.part_count; part++, at.ahead += at.ahead_step) {
        prefetch(at.ahead, at.ahead_step);
        const trv_quantized_part *parts[TILE_TOKENS];
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            parts[token] = (const trv_quantized_part *)(at.tokens + token * at.token_pitch) + part;
        }

        NOT_UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip += TILE_STRIPS) {
            UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
                multiply_span(kind, token_count, &at.parts[part], parts, span, strip, at.totals);

                // The integer sums fill the registers, so the totals are best left in memory.
                __asm__ volatile("" ::: "memory");
            }
        }
    }
}

SIMD_INLINE void choose_tile(layout kind, size_t token_count, const tile *at) {
    switch (token_count) {
    case 2:
        multiply_tile(kind, 2, *at);
        break;
    case 3:
        multiply_tile(kind, 3, *at);
        break;
#if TT > 4
    case 4:
        multiply_tile(kind, 4, *at);
        break;
#endif
#if TT > 5
    case 5:
        multiply_tile(kind, 5, *at);
        break;
#endif
    default:
        multiply_tile(kind, TILE_TOKENS, *at);
    }
}

#define TILE_KERNEL(kind)                                         \
    static void tile_##kind(size_t token_count, const tile *at) { \
        choose_tile(kind, token_count, at);                       \
    }

TILE_KERNEL(CENTRED_32)
TILE_KERNEL(CENTRED_16)
TILE_KERNEL(AFFINE_32)
TILE_KERNEL(AFFINE_16)
TILE_KERNEL(SIGNED_32)

static void (*const tile_kernels[LAYOUT_COUNT])(size_t token_count, const tile *at) = {
    tile_CENTRED_32, tile_CENTRED_16, tile_AFFINE_32, tile_AFFINE_16, tile_SIGNED_32,
};

// ---- The types ----

typedef struct type_kernels {
    trv_matmul_kernel *vector;
    void (*unpack)(panel_part *parts, const uint8_t *packed, size_t part_count);
} type_kernels;

#define TYPE_KERNELS(dtype, block_size)                                                       \
    static void vector_##dtype(const trv_matmul_block *block) {                               \
        multiply_vector(dtype, block_size, block);                                            \
    }                                                                                         \
    static void unpack_##dtype(panel_part *parts, const uint8_t *packed, size_t part_count) { \
        unpack_panel(dtype, block_size, parts, packed, part_count);                           \
    }
#define TYPE_ROW(dtype, block_size) [dtype] = {vector_##dtype, unpack_##dtype},

#define QUANTIZED_TYPES(X)                                                                    \
    X(TRV_Q8_0, 34)                                                                           \
    X(TRV_Q4_0, 18) X(TRV_Q4_1, 20) X(TRV_Q5_0, 22) X(TRV_Q5_1, 24) X(TRV_Q2_K, 84)           \
        X(TRV_Q3_K, 110) X(TRV_Q4_K, 144) X(TRV_Q5_K, 176) X(TRV_Q6_K, 210) X(TRV_IQ4_NL, 18) \
            X(TRV_IQ4_XS, 136)

QUANTIZED_TYPES(TYPE_KERNELS)
static const type_kernels types[TRV_DTYPE_COUNT] = {QUANTIZED_TYPES(TYPE_ROW)};

// While the tiles pass over one panel, they fetch the weights of the next between them.
static void multiply_group(const trv_matmul_block *block, const uint8_t *packed, size_t part_size) {
    panel *work = block->scratch;
    memset(work->totals, 0, block->token_count * sizeof work->totals[0]);

    size_t tile_count = trv_divide_up(block->token_count, TILE_TOKENS);
    size_t part_count = block->depth / TRV_PART_DEPTH;
    void (*multiply)(size_t, const tile *) = tile_kernels[layout_of(block->dtype)];
    tile at = {work->parts, .token_pitch = block->token_pitch};
    at.ahead_step = trv_divide_up(part_size, tile_count);

    for (size_t part = 0; part < part_count; part += PANEL_PARTS) {
        at.part_count = TRV_MIN(part_count - part, PANEL_PARTS);
        types[block->dtype].unpack(work->parts, packed + part * part_size, at.part_count);
        at.ahead = (uintptr_t)packed + (part + PANEL_PARTS) * part_size;

        const uint8_t *tokens =
            (const uint8_t *)(((const trv_quantized_row *)block->tokens)->parts + part);
        for (size_t token = 0, left = tile_count; left > 0; left--) {
            size_t count = next_tile_size(block->token_count - token, left);
            at.tokens = tokens + token * block->token_pitch;
            at.totals = work->totals + token;
            multiply(count, &at);
            at.ahead += at.ahead_step * at.part_count;
            token += count;
        }
    }
}

static void multiply_quantized(const trv_matmul_block *block) {
    if (block->token_count == 1) {
        types[block->dtype].vector(block);
        return;
    }

    panel *work = block->scratch;
    size_t row_size = trv_dtype_bytes(block->dtype, block->depth);
    size_t part_size =
        TRV_GROUP_ROWS * trv_dtype_size(block->dtype) / parts_per_block(block->dtype);
    for (size_t row = 0; row < block->row_count; row += TRV_GROUP_ROWS) {
        multiply_group(block, (const uint8_t *)block->weights + row * row_size, part_size);
        for (size_t token = 0; token < block->token_count; token++) {
            const trv_quantized_row *in =
                (const void *)((const uint8_t *)block->tokens + token * block->token_pitch);
            store_totals(block->out + token * block->out_pitch + row, work->totals[token],
                         in->scale, block->row_count - row);
        }
    }
}
