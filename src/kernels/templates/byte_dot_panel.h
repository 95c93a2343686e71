// Quantized weights times many tokens, with byte dot products.
//
// A panel is two tiles wide, so that the tokens which one tile brings into the L1 cache serve
// another. Its codes are unpacked to bytes around DOT_CENTRE, or from 0 up if there is a minimum.
//
//              rows of a tile   tokens   sums + totals in registers
//   AVX-512    32               6        12 + 12
//   AVX-VNNI   16               6        12
//   NEON       16               3        12 + 12
#include "kernels/templates/byte_dot_span.h"

enum {
    TILE_STRIPS = TRV_MAX(GROUP_STRIPS, 2),
    TILE_GROUPS = TILE_STRIPS / GROUP_STRIPS,
    TILE_ROWS = TILE_STRIPS * LANES,
    TILE_TOKENS = 12 / TILE_STRIPS,

    PANEL_TILES = 2,
    PANEL_GROUPS = PANEL_TILES * TILE_GROUPS,
    PANEL_PARTS = 32 / PANEL_GROUPS, // Which makes 16 KB of codes.
};

// 32 columns of a tile's rows.
typedef struct panel_part {
    vu32 codes[PART_WORDS][TILE_STRIPS];
    vf32 scales[2][TILE_STRIPS];
    vf32 offsets[2][TILE_STRIPS];
} panel_part;

typedef vf32 token_totals[TILE_STRIPS];

typedef struct panel {
    panel_part parts[PANEL_TILES][PANEL_PARTS];
    token_totals totals[PANEL_TILES][TRV_MATMUL_MAX_TOKENS];
} panel;

_Static_assert(sizeof(panel) <= TRV_MATMUL_SCRATCH_SIZE, "the panel must fit the scratch memory");

SIMD_INLINE unsigned panel_centre(layout kind) {
    return is_affine(kind) ? 0 : DOT_CENTRE;
}

// ---- Unpacking ----

SIMD_INLINE void unpack_strip(packed_strip strip, panel_part *restrict parts, size_t place) {
    layout kind = layout_of(strip.dtype);
    span_scales scales = read_block_scales(strip);

    UNROLLED for (size_t part = 0; part < parts_per_block(strip.dtype); part++) {
        size_t start = part * TRV_PART_DEPTH;
        UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
            parts[part].codes[word][place] =
                read_centred_codes(strip, start + 4 * word, panel_centre(kind));
        }
        UNROLLED for (size_t span = 0; span < spans_per_part(kind); span++) {
            span_scales line = read_span_scales(strip, scales, start + 16 * span);
            parts[part].scales[span][place] = line.scale;
            if (is_affine(kind)) {
                parts[part].offsets[span][place] = line.offset;
            }
        }
    }
}

// One group, whose first strip goes to `place` among the tile's.
typedef void unpack_kernel(panel_part *parts, size_t place, const uint8_t *packed,
                           size_t part_count);

SIMD_INLINE void unpack_group(trv_dtype dtype, size_t block_size, panel_part *parts, size_t place,
                              const uint8_t *packed, size_t part_count) {
    for (size_t part = 0; part < part_count; part += parts_per_block(dtype)) {
        NOT_UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            unpack_strip((packed_strip){dtype, packed, strip}, parts + part, place + strip);
        }
        packed += TRV_GROUP_ROWS * block_size;
    }
}

// ---- Tiles ----

// Some parts of a tile's rows times a few tokens. On the way it prefetches `ahead_step` bytes of
// each group for each part.
typedef struct tile {
    const panel_part *parts;
    size_t part_count;
    const trv_dot_part *tokens;
    size_t token_pitch; // In parts.
    token_totals *totals;

    uintptr_t ahead;
    size_t ahead_step;
    size_t group_size;
} tile;

// Runs `body` for each `token` and `strip` of a tile, with the token's `part`.
#define FOR_EACH_SUM(body)                                                 \
    UNROLLED for (size_t token = 0; token < token_count; token++) {        \
        const trv_dot_part *part = at.tokens + token * at.token_pitch;     \
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) body \
    }

SIMD_INLINE void multiply_tile_span(layout kind, size_t token_count, tile at, size_t span,
                                    token_totals *totals) {
    size_t slot = span_slot(kind, span);
    vi32 sums[TILE_TOKENS][TILE_STRIPS];
    FOR_EACH_SUM({ sums[token][strip] = start_sum(panel_centre(kind), part, slot); })

    size_t span_words = PART_WORDS / spans_per_part(kind);
    vu32 codes[TILE_TOKENS];
    UNROLLED for (size_t step = 0; step < span_words; step++) {
        size_t word = span * span_words + step;
        vu32 weights[TILE_STRIPS];
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            weights[strip] = at.parts->codes[word][strip];
        }
        FOR_EACH_SUM({
            if (strip == 0 && word % CODE_WORDS == 0) {
                codes[token] = load_codes(part->codes + 4 * word);
            }
            sums[token][strip] =
                byte_dot(sums[token][strip], weights[strip], codes[token], word % CODE_WORDS);
            KEEP_IN_REGISTER(sums[token][strip]);
        })
    }

    vf32 scales[TILE_STRIPS];
    vf32 offsets[TILE_STRIPS];
    UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
        scales[strip] = at.parts->scales[span][strip];
        offsets[strip] = at.parts->offsets[span][strip];
    }
    FOR_EACH_SUM({
        vf32 total = add_sum(totals[token][strip], sums[token][strip], scales[strip], part);
        totals[token][strip] =
            is_affine(kind) ? add_offset(total, offsets[strip], part, slot) : total;
    })
}

SIMD_INLINE void copy_totals(token_totals *to, token_totals *from, size_t token_count) {
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t strip = 0; strip < TILE_STRIPS; strip++) {
            to[token][strip] = from[token][strip];
        }
    }
}

SIMD_INLINE void multiply_tile(layout kind, size_t token_count, tile at) {
    bool holds_totals = REGISTERS >= 32;
    token_totals held[TILE_TOKENS];
    if (holds_totals) {
        copy_totals(held, at.totals, token_count);
    }

    for (const panel_part *end = at.parts + at.part_count; at.parts < end; at.parts++) {
        uintptr_t line = at.ahead;
        at.ahead += at.ahead_step;
        NOT_UNROLLED do {
            UNROLLED for (size_t group = 0; group < TILE_GROUPS; group++) {
                __builtin_prefetch((const void *)(line + group * at.group_size), 0, 2);
            }
            line += 64;
        }
        while (line < at.ahead)
            ;

        UNROLLED for (size_t span = 0; span < spans_per_part(kind); span++) {
            multiply_tile_span(kind, token_count, at, span, holds_totals ? held : at.totals);

            // Keeps the next span's loads after this one's arithmetic, where they find registers.
            __asm__ volatile("" ::: "memory");
        }
        at.tokens++;
    }

    if (holds_totals) {
        copy_totals(at.totals, held, token_count);
    }
}

SIMD_INLINE void choose_tile(layout kind, size_t token_count, const tile *at) {
    UNROLLED for (size_t count = TILE_TOKENS; count >= 2; count--) {
        if (token_count == count) {
            multiply_tile(kind, count, *at);
        }
    }
}

TILE_KERNEL(CENTRED_32)
TILE_KERNEL(CENTRED_16)
TILE_KERNEL(AFFINE_32)
TILE_KERNEL(AFFINE_16)

// Once unpacked, codes of eight bits are like any others.
static void (*const tile_kernels[LAYOUT_COUNT])(size_t token_count, const tile *at) = {
    [CENTRED_32] = tile_CENTRED_32, [CENTRED_16] = tile_CENTRED_16, [AFFINE_32] = tile_AFFINE_32,
    [AFFINE_16] = tile_AFFINE_16,   [SIGNED_32] = tile_CENTRED_32,
};

// ---- Panels ----

// A panel's place in the block.
typedef struct panel_place {
    size_t row;
    size_t tile_count;
    size_t first_part;
    size_t part_count;
    size_t part_size; // Of a packed group.
    size_t group_size;
} panel_place;

// A tile that is short of a group repeats the one before.
static void unpack_panel(const trv_matmul_block *block, const panel_place *place,
                         unpack_kernel *unpack) {
    panel *work = block->scratch;
    size_t last_group = (block->row_count - 1) / TRV_GROUP_ROWS;
    for (size_t i = 0; i < place->tile_count * TILE_GROUPS; i++) {
        size_t group = TRV_MIN(place->row / TRV_GROUP_ROWS + i, last_group);
        const uint8_t *packed = (const uint8_t *)block->weights + group * place->group_size;
        unpack(work->parts[i / TILE_GROUPS], i % TILE_GROUPS * GROUP_STRIPS,
               packed + place->first_part * place->part_size, place->part_count);
    }
}

// Between them, the tiles prefetch the weights of the next panel.
static void pass_over_panel(const trv_matmul_block *block, const panel_place *place) {
    panel *work = block->scratch;
    layout kind = layout_of(block->dtype);
    size_t passed = (place->first_part + place->part_count) * place->part_size;
    bool is_last = passed == place->group_size;
    uintptr_t ahead = (uintptr_t)block->weights + place->row / TRV_GROUP_ROWS * place->group_size +
                      (is_last ? PANEL_GROUPS * place->group_size : passed);

    size_t left = trv_divide_up(block->token_count, TILE_TOKENS);
    tile at = {
        .part_count = place->part_count,
        .token_pitch = block->token_pitch / sizeof(trv_dot_part),
        .ahead_step =
            trv_divide_up(PANEL_PARTS * place->part_size, left * TRV_MAX(place->part_count, 1)),
        .group_size = place->group_size,
    };
    for (size_t token = 0, count = 0; left > 0; left--, token += count) {
        count = next_tile_size(block->token_count - token, left, TILE_TOKENS);
        at.tokens = parts_of_token(block, token) + place->first_part;

        for (size_t side = 0; side < place->tile_count; side++) {
            at.parts = work->parts[side];
            at.totals = work->totals[side] + token;
            at.ahead = ahead + side * TILE_GROUPS * at.group_size;
            tile_kernels[kind](count, &at);
            for (size_t i = 0; is_last && i < count; i++) {
                take_strips(block, token + i, place->row + side * TILE_ROWS, at.totals[i],
                            TILE_STRIPS);
            }
        }
        ahead += at.ahead_step * at.part_count;
    }
}

// With no depth there is one empty panel, which stores the zeros.
static void multiply_panels(const trv_matmul_block *block, unpack_kernel *unpack) {
    panel *work = block->scratch;
    for (size_t side = 0; side < PANEL_TILES; side++) {
        memset(work->totals[side], 0, block->token_count * sizeof(token_totals));
    }

    size_t part_count = block->depth / TRV_PART_DEPTH;
    panel_place place = {
        .part_size = trv_packed_group_size(block->dtype, TRV_QUANT_MAX_BLOCK) /
                     (TRV_QUANT_MAX_BLOCK / TRV_PART_DEPTH),
        .group_size = trv_packed_group_size(block->dtype, block->depth),
    };
    for (; place.row < block->row_count; place.row += PANEL_TILES * TILE_ROWS) {
        place.tile_count =
            TRV_MIN(trv_divide_up(block->row_count - place.row, TILE_ROWS), PANEL_TILES);
        place.first_part = 0;
        do {
            place.part_count = TRV_MIN(part_count - place.first_part, PANEL_PARTS);
            unpack_panel(block, &place, unpack);
            pass_over_panel(block, &place);
            place.first_part += place.part_count;
        } while (place.first_part < part_count);
    }
}
