// Quantized weights times many tokens.
//
// A stretch of one group is unpacked into a panel in the L1 cache, in one of the layouts of
// unpack.h. Tiles of a few tokens then pass over it, with one loop for each layout. Between them
// they prefetch the weights of the next panel, so that memory works while they do.
#include "kernels/templates/span.h"

enum {
    TILE_STRIPS = 2,
    MOST_TILE_TOKENS = 6,
    PANEL_PARTS = 24,
};

// 32 columns of a group. Signed codes take 16 bits each: a word's even ones, then its odd ones.
typedef struct panel_part {
    span_scales spans[2][GROUP_STRIPS];
    vu32 codes[2 * PART_WORDS][GROUP_STRIPS];
    vi32 biases[GROUP_STRIPS];
} panel_part;

typedef struct panel {
    panel_part parts[PANEL_PARTS];
    vf32 totals[TRV_MATMUL_MAX_TOKENS][GROUP_STRIPS];
} panel;

_Static_assert(sizeof(panel) <= TRV_MATMUL_SCRATCH_SIZE, "the panel must fit the scratch memory");

// About a third of the L1 cache, as only the codes in use count. The last panel of a group may be
// half as long again, to save a very short one.
SIMD_INLINE size_t usual_panel_parts(layout kind) {
    return kind == SIGNED_32 ? 8 : 16;
}

// ---- Unpacking ----

SIMD_INLINE void unpack_codes(packed_strip strip, size_t start, panel_part *restrict part) {
    layout kind = layout_of(strip.dtype);
    if (kind != SIGNED_32) {
        unsigned recentring = centre_of(kind) - trv_quant_types[strip.dtype].codes.centre;
        UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
            part->codes[word][strip.index] =
                read_codes(strip, start + 4 * word) + recentring * 0x01010101U;
        }
        return;
    }

    vi32 bias = {0};
    UNROLLED_IF_TUNED for (size_t word = 0; word < PART_WORDS; word++) {
        vu32 codes = read_codes(strip, start + 4 * word);
        part->codes[2 * word][strip.index] = (vu32)even_bytes(codes);
        part->codes[2 * word + 1][strip.index] = (vu32)odd_bytes(codes);
        bias -= widen_pairs(even_bytes(codes), odd_bytes(codes));
    }
    part->biases[strip.index] = bias;
}

SIMD_INLINE void unpack_strip(packed_strip strip, panel_part *restrict parts) {
    layout kind = layout_of(strip.dtype);
    span_scales scales = read_block_scales(strip);

    UNROLLED_IF_TUNED for (size_t part = 0; part < parts_per_block(strip.dtype); part++) {
        unpack_codes(strip, part * TRV_PART_DEPTH, &parts[part]);
        UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
            span_scales line = read_span_scales(strip, scales, part * TRV_PART_DEPTH + 16 * span);
            parts[part].spans[span][strip.index].scale = line.scale;
            if (is_affine(kind)) {
                parts[part].spans[span][strip.index].offset = line.offset;
            }
        }
    }
}

typedef void unpack_kernel(panel_part *parts, const uint8_t *packed, size_t part_count);

SIMD_INLINE void unpack_panel(trv_dtype dtype, size_t block_size, panel_part *parts,
                              const uint8_t *packed, size_t part_count) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        NOT_UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            unpack_strip((packed_strip){dtype, packed, strip}, parts + part);
        }
        packed += TRV_GROUP_ROWS * block_size;
    }
}

// ---- Tiles ----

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

SIMD_INLINE const void *token_part(tile at, size_t token) {
    return at.tokens + token * at.token_pitch;
}

SIMD_INLINE void multiply_unsigned_span(layout kind, size_t token_count, tile at,
                                        size_t first_strip, size_t span) {
    vu16 sums[MOST_TILE_TOKENS][TILE_STRIPS];
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            sums[token][strip] = start_pairs(kind, centre_of(kind), token_part(at, token), span);
        }
    }

    size_t span_words = PART_WORDS / spans_per_part(kind);
    UNROLLED_IF_TUNED for (size_t step = 0; step < span_words; step++) {
        size_t word = span * span_words + step;
        const vu32 *pair = &at.parts->codes[word][first_strip];
        vu32 weights[] = {pair[0], pair[1]};
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            const trv_byte_part *part = token_part(at, token);
            vu32 codes = broadcast(part->codes + 4 * word);
            UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
                sums[token][strip] += unsigned_pairs(weights[strip], codes);
                KEEP_IN_REGISTER(sums[token][strip]);
            }
        }
    }

    span_scales scales[] = {at.parts->spans[span][first_strip],
                            at.parts->spans[span][first_strip + 1]};
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        vf32 *totals = &at.totals[token][first_strip];
        vf32 first =
            finish_pairs(kind, totals[0], sums[token][0], scales[0], token_part(at, token), span);
        totals[1] =
            finish_pairs(kind, totals[1], sums[token][1], scales[1], token_part(at, token), span);
        totals[0] = first;
    }
}

// Winograd's inner product, which trades half of the multiplications for additions:
//
//   w0 x0 + w1 x1 = (w0 + x1) (w1 + x0) - w0 w1 - x0 x1
//
// The last two terms are the biases, each known from one side alone. In integers this is exact.
SIMD_INLINE void multiply_signed_span(size_t token_count, tile at, size_t first_strip) {
    vi32 sums[MOST_TILE_TOKENS][TILE_STRIPS];
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        const trv_wide_part *part = token_part(at, token);
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            sums[token][strip] =
                at.parts->biases[first_strip + strip] + (vi32)broadcast(&part->bias);
            KEEP_IN_REGISTER(sums[token][strip]);
        }
    }

    UNROLLED_IF_TUNED for (size_t word = 0; word < PART_WORDS; word++) {
        const vu32(*pair)[GROUP_STRIPS] = &at.parts->codes[2 * word];
        vu16 even[] = {(vu16)pair[0][first_strip], (vu16)pair[0][first_strip + 1]};
        vu16 odd[] = {(vu16)pair[1][first_strip], (vu16)pair[1][first_strip + 1]};
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            const trv_wide_part *part = token_part(at, token);
            vu16 even_codes = (vu16)broadcast(part->even_codes[word]);
            vu16 odd_codes = (vu16)broadcast(part->odd_codes[word]);
            UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
                sums[token][strip] += widen_pairs(even[strip] + odd_codes, odd[strip] + even_codes);
                KEEP_IN_REGISTER(sums[token][strip]);
            }
        }
    }

    vf32 scales[] = {at.parts->spans[0][first_strip].scale,
                     at.parts->spans[0][first_strip + 1].scale};
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        const trv_wide_part *part = token_part(at, token);
        vf32 *totals = &at.totals[token][first_strip];
        vf32 first = finish_signed(totals[0], sums[token][0], scales[0], &part->float_multiplier);
        totals[1] = finish_signed(totals[1], sums[token][1], scales[1], &part->float_multiplier);
        totals[0] = first;
    }
}

SIMD_INLINE trv_activation_form panel_form(layout kind) {
    return kind == SIGNED_32 ? TRV_FORM_WIDE : TRV_FORM_BYTES;
}

SIMD_INLINE void multiply_tile(layout kind, size_t token_count, tile at) {
    for (const panel_part *end = at.parts + at.part_count; at.parts < end; at.parts++) {
        prefetch(at.ahead, at.ahead_step);
        if (kind == SIGNED_32) {
            // Its short runs of tokens end before the processor has noticed them.
            UNROLLED for (size_t token = 0; token < token_count; token++) {
                prefetch((uintptr_t)token_part(at, token) + token_count * at.token_pitch, 1);
            }
        }
        NOT_UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip += TILE_STRIPS) {
            UNROLLED_IF_TUNED for (size_t span = 0; span < spans_per_part(kind); span++) {
                if (kind == SIGNED_32) {
                    multiply_signed_span(token_count, at, strip);
                } else {
                    multiply_unsigned_span(kind, token_count, at, strip, span);
                }

                // The integer sums fill the registers, so the totals are best left in memory.
                __asm__ volatile("" ::: "memory");
            }
        }
        at.tokens += trv_form_part_size(panel_form(kind));
        at.ahead += at.ahead_step;
    }
}

// As many as leave registers for the weights and the products.
SIMD_INLINE size_t tile_tokens(layout kind) {
    return kind == SIGNED_32 || LANES == 4 ? 4 : MOST_TILE_TOKENS;
}

SIMD_INLINE void choose_tile(layout kind, size_t token_count, const tile *at) {
    if (token_count == tile_tokens(kind)) {
        multiply_tile(kind, tile_tokens(kind), *at);
    } else if (token_count == 5 && tile_tokens(kind) > 5) {
        multiply_tile(kind, 5, *at);
    } else if (token_count == 4) {
        multiply_tile(kind, 4, *at);
    } else if (token_count == 3) {
        multiply_tile(kind, 3, *at);
    } else {
        multiply_tile(kind, 2, *at);
    }
}

TILE_KERNEL(CENTRED_32)
TILE_KERNEL(CENTRED_16)
TILE_KERNEL(AFFINE_32)
TILE_KERNEL(AFFINE_16)
TILE_KERNEL(SIGNED_32)

static void (*const tile_kernels[LAYOUT_COUNT])(size_t token_count, const tile *at) = {
    [CENTRED_32] = tile_CENTRED_32, [CENTRED_16] = tile_CENTRED_16, [AFFINE_32] = tile_AFFINE_32,
    [AFFINE_16] = tile_AFFINE_16,   [SIGNED_32] = tile_SIGNED_32,
};

// Results are stored tile by tile, so that their cache misses overlap with arithmetic.
static void pass_over_panel(const trv_matmul_block *block, size_t row, size_t first_part,
                            tile *at) {
    layout kind = layout_of(block->dtype);
    panel *work = block->scratch;
    const uint8_t *tokens =
        rounded_row(block, 0)->parts + first_part * trv_form_part_size(panel_form(kind));
    bool is_last = (first_part + at->part_count) * TRV_PART_DEPTH == block->depth;

    size_t left = trv_divide_up(block->token_count, tile_tokens(kind));
    for (size_t token = 0, count = 0; left > 0; left--, token += count) {
        count = next_tile_size(block->token_count - token, left, tile_tokens(kind));
        for (size_t i = 0; is_last && i < count; i++) {
            __builtin_prefetch(block->out + (token + i) * block->out_pitch + row, 1);
        }

        at->tokens = tokens + token * block->token_pitch;
        at->totals = work->totals + token;
        tile_kernels[kind](count, at);
        at->ahead += at->ahead_step * at->part_count;
        if (is_last) {
            take_totals(block, row, token, count, work->totals);
        }
    }
}

static void multiply_tokens(const trv_matmul_block *block, unpack_kernel *unpack) {
    panel *work = block->scratch;
    const uint8_t *packed = block->weights;
    size_t part_count = block->depth / TRV_PART_DEPTH;
    size_t part_size =
        TRV_GROUP_ROWS * trv_dtype_size(block->dtype) / parts_per_block(block->dtype);
    size_t usual = usual_panel_parts(layout_of(block->dtype));
    tile at = {work->parts, .token_pitch = block->token_pitch};
    at.ahead_step = trv_divide_up(
        part_size, trv_divide_up(block->token_count, tile_tokens(layout_of(block->dtype))));

    memset(work->totals, 0, block->token_count * sizeof work->totals[0]);
    for (size_t row = 0; row < block->row_count; row += TRV_GROUP_ROWS) {
        size_t part = 0;
        do {
            at.part_count = part_count - part <= usual * 3 / 2 ? part_count - part : usual;
            unpack(work->parts, packed, at.part_count);
            at.ahead = (uintptr_t)packed + at.part_count * part_size;
            pass_over_panel(block, row, part, &at);
            packed += at.part_count * part_size;
            part += at.part_count;
        } while (part < part_count);
    }
}
