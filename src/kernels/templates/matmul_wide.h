// The kernels for float weights of a tier with 32 registers.
//
// A tile is four vectors of rows by six tokens: 24 multiply-adds for ten loads. It goes over a
// panel of weights that fits the L1 cache, and keeps its sums in the output between panels. f16 and
// bf16 are widened once for each panel, since a conversion takes the place of a multiply-add.
#include "kernels/templates/dot.h"
#include "kernels/templates/matmul_float.h"

enum {
    TILE_TOKENS = 6,
    TILE_VECTORS = 4,
    TILE_ROWS = TILE_VECTORS * LANES,
    TILE_GROUPS = TILE_ROWS / TRV_GROUP_ROWS,
    PANEL_DEPTH = (32 << 10) / (TILE_ROWS * sizeof(float)),
};

typedef struct tile {
    const uint8_t *weights; // f32, in packed groups that lie `group_pitch` bytes apart.
    size_t group_pitch;
    size_t depth;
    const uint8_t *tokens;
    size_t token_pitch;

    float *out;
    size_t out_pitch;
    size_t last_lanes; // The rows in the last vector.
    bool accumulates;

    // Each step in depth prefetches at `ahead`, and moves it on.
    uintptr_t ahead;
    size_t ahead_step;
} tile;

typedef void tile_kernel(const tile *at);

SIMD_INLINE void multiply_tile(size_t token_count, size_t vectors, const tile *at) {
    vf32 sums[TILE_TOKENS][TILE_VECTORS];
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            const float *out = at->out + token * at->out_pitch + v * LANES;
            size_t lanes = v + 1 < vectors ? LANES : at->last_lanes;
            sums[token][v] = at->accumulates ? simd_load_up_to(out, lanes) : (vf32){0};
        }
    }

    const uint8_t *column = at->weights;
    const uint8_t *tokens = at->tokens;
    uintptr_t ahead = at->ahead;
    NOT_UNROLLED for (size_t left = at->depth; left > 0; left--) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            float x = *(const float *)(tokens + token * at->token_pitch);
            UNROLLED for (size_t v = 0; v < vectors; v++) {
                const uint8_t *group = column + v / GROUP_STRIPS * at->group_pitch;
                vf32 weights = load_weights(TRV_F32, group, 0, v % GROUP_STRIPS);
                sums[token][v] = simd_fma_by(weights, x, sums[token][v]);
            }
        }

        // Hidden from the compiler, which would step a pointer for each row and token instead.
        __asm__("" : "+r"(column), "+r"(tokens));
        column += TRV_GROUP_ROWS * sizeof(float);
        tokens += sizeof(float);
        ahead += at->ahead_step;
    }

    float *out = at->out;
    size_t out_pitch = at->out_pitch;
    size_t last_lanes = at->last_lanes;
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            simd_store_up_to(out + token * out_pitch + v * LANES, sums[token][v],
                             v + 1 < vectors ? LANES : last_lanes);
        }
    }
}

#define DEFINE_TILE(tokens, vectors)                        \
    static void tile_##tokens##_##vectors(const tile *at) { \
        multiply_tile(tokens, vectors, at);                 \
    }
#define TILE_ENTRY(tokens, vectors) [tokens][vectors] = tile_##tokens##_##vectors,

// clang-format off
#define EACH_WIDTH(X, tokens) X(tokens, 1) X(tokens, 2) X(tokens, 3) X(tokens, 4)
#define EACH_TILE(X) \
    EACH_WIDTH(X, 2) EACH_WIDTH(X, 3) EACH_WIDTH(X, 4) EACH_WIDTH(X, 5) EACH_WIDTH(X, 6)
// clang-format on

EACH_TILE(DEFINE_TILE)

static tile_kernel *const tile_kernels[TILE_TOKENS + 1][TILE_VECTORS + 1] = {EACH_TILE(TILE_ENTRY)};

SIMD_INLINE void widen_group(trv_dtype dtype, float *out, const uint8_t *group, size_t depth,
                             uintptr_t ahead) {
    for (size_t k = 0; k < depth; k++) {
        __builtin_prefetch((const void *)(ahead + k * TRV_GROUP_ROWS * weight_size(dtype)), 0, 2);
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            simd_store(out + k * TRV_GROUP_ROWS + strip * LANES,
                       load_weights(dtype, group, k, strip));
        }
    }
}

// Turns the tile from packed f16 or bf16 to their copy in `widened`. The groups that the tiles are
// too few to prefetch are prefetched here.
static void widen_panel(trv_dtype dtype, tile *at, size_t row_count, size_t tile_count,
                        float *widened) {
    size_t pitch = PANEL_DEPTH * TRV_GROUP_ROWS;
    for (size_t group = 0; group * TRV_GROUP_ROWS < row_count; group++) {
        const uint8_t *packed = at->weights + group * at->group_pitch;
        uintptr_t ahead =
            group < tile_count ? (uintptr_t)packed : at->ahead + group * at->group_pitch;
        if (dtype == TRV_F16) {
            widen_group(TRV_F16, widened + group * pitch, packed, at->depth, ahead);
        } else {
            widen_group(TRV_BF16, widened + group * pitch, packed, at->depth, ahead);
        }
    }
    at->weights = (const uint8_t *)widened;
    at->group_pitch = pitch * sizeof(float);
}

// `depth` columns from `column` on, of a tile's rows from `row` on.
static void multiply_panel(const trv_matmul_block *block, size_t row, size_t column, size_t depth) {
    size_t column_size = TRV_GROUP_ROWS * weight_size(block->dtype);
    size_t group_size = column_size * block->depth;
    const uint8_t *groups = (const uint8_t *)block->weights + row / TRV_GROUP_ROWS * group_size;
    size_t row_count = TRV_MIN(block->row_count - row, TILE_ROWS);
    size_t tile_count = trv_divide_up(block->token_count, TILE_TOKENS);

    size_t end = column + depth;
    uintptr_t next_panel =
        (uintptr_t)groups + (end < block->depth ? end * column_size : TILE_GROUPS * group_size);
    tile at = {
        .weights = groups + column * column_size,
        .group_pitch = group_size,
        .depth = depth,
        .token_pitch = block->token_pitch,
        .out_pitch = block->out_pitch,
        .last_lanes = (row_count - 1) % LANES + 1,
        .accumulates = column > 0,
        .ahead = next_panel,
        .ahead_step = trv_divide_up(column_size, TRV_MAX(tile_count / TILE_GROUPS, 1)),
    };

    _Alignas(64) float widened[TILE_ROWS * PANEL_DEPTH];
    if (block->dtype != TRV_F32) {
        widen_panel(block->dtype, &at, row_count, tile_count, widened);
    }

    // The tiles take turns at the next panel's groups.
    for (size_t i = 0, token = 0, count = 0; i < tile_count; i++, token += count) {
        count = next_tile_size(block->token_count - token, tile_count - i, TILE_TOKENS);
        at.ahead =
            next_panel + i % TILE_GROUPS * group_size + i / TILE_GROUPS * at.ahead_step * depth;
        at.tokens =
            (const uint8_t *)block->tokens + token * at.token_pitch + column * sizeof(float);
        at.out = block->out + token * at.out_pitch + row;
        tile_kernels[count][trv_divide_up(row_count, LANES)](&at);
    }
}

// The panels of a tile's rows are equally deep. With no depth there is one, which stores the zeros.
static void multiply_panels(const trv_matmul_block *block) {
    size_t panel_count = TRV_MAX(trv_divide_up(block->depth, PANEL_DEPTH), 1);
    size_t depth = trv_divide_up(block->depth, panel_count);
    for (size_t row = 0; row < block->row_count; row += TILE_ROWS) {
        size_t column = 0;
        do {
            multiply_panel(block, row, column, TRV_MIN(block->depth - column, depth));
            column += depth;
        } while (column < block->depth);
    }
}

// ---- Few tokens ----
//
// They would leave memory idle while they meet a panel, so they go straight over the weights.

enum {
    FEW_STREAMS = GROUP_STRIPS == 1 ? 2 : 1,
    FEW_STEP =
        TRV_MIN(TILE_TOKENS * TILE_VECTORS / (FEW_STREAMS * GROUP_STRIPS), FLOAT_STREAM_TOKENS),
    FEW_TOKENS = 2 * FEW_STEP,
};

FLOAT_STREAMS_KERNELS(by_two, FEW_STREAMS, 2)
FLOAT_STREAMS_KERNELS(by_four, FEW_STREAMS, 4)
FLOAT_STREAMS_KERNELS(by_six, FEW_STREAMS, 6)
FLOAT_STREAMS_KERNELS(by_most, FEW_STREAMS, FEW_STEP)

static void multiply_few_tokens(const trv_matmul_block *block) {
    static float_streams_kernel *const *const kernels[] = {by_two, by_four, by_six, by_most};
    size_t passes = trv_divide_up(block->token_count, FEW_STEP);
    size_t pairs = trv_divide_up(block->token_count, 2 * passes);
    multiply_in_float_streams(block, kernels[pairs - 1][block->dtype], FEW_STREAMS, 2 * pairs);
}

static trv_matmul_method find_method(trv_dtype dtype, size_t token_count) {
    (void)dtype;
    if (token_count == 1) {
        return (trv_matmul_method){TRV_FORM_F32, NULL, multiply_float_vector, 1};
    }
    if (token_count <= FEW_TOKENS) {
        return (trv_matmul_method){TRV_FORM_F32, NULL, multiply_few_tokens, FEW_STREAMS};
    }
    return (trv_matmul_method){TRV_FORM_F32, NULL, multiply_panels, TILE_GROUPS};
}

const trv_matmul_kernels TRV_TIER(trv_matmul_kernels) = {
    .find_method = find_method,
    .columns = multiply_columns,
    .dots = DOT_KERNELS,
};
