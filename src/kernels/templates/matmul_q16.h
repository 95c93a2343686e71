// Q16 weights times tokens that are rounded in the same way.
//
// Nothing is unpacked: a lane of a packed word holds two neighbouring codes, as vpdpwssd takes
// them. A tile sums one block at a time in integer registers, and keeps its float totals in the
// scratch. The tiles take turns over a panel of weights that stays in the L1 cache, and each
// prefetches its share of the next.

enum {
    // With 16 registers a tile has one group and five tokens. A lone token meets four groups.
    Q16_GROUPS = 4,
    Q16_TILE_GROUPS = LANES == 16 ? Q16_GROUPS : 1,
    Q16_TILE_TOKENS = LANES == 16 ? 6 : 5,

    Q16_WORDS = TRV_Q16_BLOCK / 2,
    Q16_PACKED_BLOCK = TRV_GROUP_ROWS * sizeof(trv_q16_block),
    Q16_PANEL_BLOCKS = 16, // Of all its groups together.
};

typedef vf32 q16_totals[Q16_GROUPS * GROUP_STRIPS];
_Static_assert(TRV_MATMUL_MAX_TOKENS * sizeof(q16_totals) <= TRV_MATMUL_SCRATCH_SIZE,
               "the totals must fit the scratch");

typedef struct q16_tile {
    const uint8_t *groups[Q16_GROUPS];
    const uint8_t *tokens; // The first token's first part.
    size_t token_pitch;
    size_t block_count;
    q16_totals *totals;

    // Each word prefetches this far past the start of each group, and moves that on.
    size_t ahead;
    size_t ahead_step;
} q16_tile;

typedef void q16_tile_kernel(const q16_tile *at);

static void round_to_q16_row(void *out, const float *in, size_t depth) {
    trv_rounded_row *row = out;
    trv_q16_part *part = (trv_q16_part *)row->parts;
    row->scale = 1;
    for (size_t start = 0; start < depth; start += TRV_Q16_BLOCK, part++) {
        part->scale = trv_q16_encode(part->codes, in + start);
    }
}

// Runs `body` for each `token` and `strip`, with the `lane` of its group at which the strip starts.
#define FOR_EACH_Q16_SUM(body)                                                  \
    UNROLLED for (size_t token = 0; token < token_count; token++) {             \
        UNROLLED for (size_t strip = 0; strip < strip_count; strip++) {         \
            size_t lane __attribute__((unused)) = strip % GROUP_STRIPS * LANES; \
            body                                                                \
        }                                                                       \
    }

SIMD_INLINE void multiply_q16_block(size_t token_count, size_t group_count, const q16_tile *at,
                                    size_t index) {
    size_t strip_count = group_count * GROUP_STRIPS;
    size_t start = index * Q16_PACKED_BLOCK;
    const uint8_t *parts = at->tokens + index * sizeof(trv_q16_part);
    vi32 sums[Q16_TILE_TOKENS][Q16_GROUPS * GROUP_STRIPS];
    FOR_EACH_Q16_SUM({ sums[token][strip] = (vi32){0}; })

    const uint8_t *codes = parts + offsetof(trv_q16_part, codes);
    size_t offset = start + TRV_GROUP_ROWS * offsetof(trv_q16_block, codes);
    size_t ahead = at->ahead + index * Q16_WORDS * at->ahead_step;
    NOT_UNROLLED for (size_t left = Q16_WORDS; left > 0; left--) {
        UNROLLED for (size_t group = 0; group < group_count; group++) {
            __builtin_prefetch((const void *)((uintptr_t)at->groups[group] + ahead), 0, 2);
        }
        FOR_EACH_Q16_SUM({
            vu32 weights = load_words(at->groups[strip / GROUP_STRIPS] + offset + 4 * lane);
            sums[token][strip] =
                pair_dot(sums[token][strip], weights, broadcast(codes + token * at->token_pitch));
            KEEP_IN_REGISTER(sums[token][strip]);
        })

        // Hidden from the compiler, which would step a pointer for each group and token instead.
        __asm__("" : "+r"(codes), "+r"(offset), "+r"(ahead));
        codes += 4;
        offset += 4 * TRV_GROUP_ROWS;
        ahead += at->ahead_step;
    }

    FOR_EACH_Q16_SUM({
        const uint16_t *scales = (const uint16_t *)(at->groups[strip / GROUP_STRIPS] + start);
        const trv_q16_part *part = (const trv_q16_part *)(parts + token * at->token_pitch);
        at->totals[token][strip] +=
            to_floats(sums[token][strip]) * load_bf16(scales + lane) * part->scale;
    })
}

#define Q16_TILE(tokens, groups)                                                  \
    static void q16_tile_##tokens(const q16_tile *given) {                        \
        q16_tile at = *given;                                                     \
        for (size_t i = 0; i < at.block_count; i++) {                             \
            multiply_q16_block(TRV_MIN(tokens, Q16_TILE_TOKENS), groups, &at, i); \
        }                                                                         \
    }

Q16_TILE(1, Q16_GROUPS)
Q16_TILE(2, Q16_TILE_GROUPS)
Q16_TILE(3, Q16_TILE_GROUPS)
Q16_TILE(4, Q16_TILE_GROUPS)
Q16_TILE(5, Q16_TILE_GROUPS)
Q16_TILE(6, Q16_TILE_GROUPS)

static size_t q16_group_count(size_t token_count) {
    return token_count == 1 ? Q16_GROUPS : Q16_TILE_GROUPS;
}

// `count` blocks from number `first` on, of the groups from `row` on. A missing group repeats the
// last.
static void multiply_q16_panel(const trv_matmul_block *block, size_t row, size_t first,
                               size_t count) {
    static q16_tile_kernel *const kernels[] = {q16_tile_1, q16_tile_2, q16_tile_3,
                                               q16_tile_4, q16_tile_5, q16_tile_6};
    size_t group_count = q16_group_count(block->token_count);
    size_t group_size = block->depth / TRV_Q16_BLOCK * Q16_PACKED_BLOCK;
    size_t tile_count = trv_divide_up(block->token_count, Q16_TILE_TOKENS);
    q16_tile at = {.token_pitch = block->token_pitch, .block_count = count};
    for (size_t i = 0; i < group_count; i++) {
        size_t group = TRV_MIN(row + i * TRV_GROUP_ROWS, block->row_count - 1) / TRV_GROUP_ROWS;
        at.groups[i] =
            (const uint8_t *)block->weights + group * group_size + first * Q16_PACKED_BLOCK;
    }

    bool is_last = (first + count) * TRV_Q16_BLOCK == block->depth;
    at.ahead = count * Q16_PACKED_BLOCK + (is_last ? (group_count - 1) * group_size : 0);
    at.ahead_step = trv_divide_up(Q16_PACKED_BLOCK / Q16_WORDS, tile_count);
    for (size_t i = 0, token = 0, size = 0; i < tile_count; i++, token += size) {
        size = next_tile_size(block->token_count - token, tile_count - i, Q16_TILE_TOKENS);
        at.tokens = rounded_row(block, token)->parts + first * sizeof(trv_q16_part);
        at.totals = (q16_totals *)block->scratch + token;
        kernels[size - 1](&at);
        at.ahead += count * Q16_WORDS * at.ahead_step;
    }
}

// The panels of the same rows are about equally deep.
static void multiply_q16(const trv_matmul_block *block) {
    size_t group_count = q16_group_count(block->token_count);
    size_t block_count = block->depth / TRV_Q16_BLOCK;
    size_t panel_count = TRV_MAX(trv_divide_up(block_count * group_count, Q16_PANEL_BLOCKS), 1);
    size_t step = trv_divide_up(block_count, panel_count);
    q16_totals *totals = memset(block->scratch, 0, block->token_count * sizeof *totals);

    for (size_t row = 0; row < block->row_count; row += group_count * TRV_GROUP_ROWS) {
        for (size_t first = 0; first < block_count; first += step) {
            multiply_q16_panel(block, row, first, TRV_MIN(block_count - first, step));
        }
        for (size_t token = 0; token < block->token_count; token++) {
            take_strips(block, token, row, totals[token], group_count * GROUP_STRIPS);
        }
    }
}

static trv_matmul_method find_q16_method(size_t token_count) {
    return (trv_matmul_method){TRV_FORM_Q16, round_to_q16_row, multiply_q16,
                               q16_group_count(token_count)};
}
