// Many tokens times float weights, in 16 registers. Weights are widened as they are loaded, so
// there is no copy of them or of the tokens. It follows matmul_float.h.
#include "kernels/templates/accumulate.h"

enum {
    FLOAT_TILE_TOKENS = 6,

    // An unrolled loop prefetches at most two lines a turn.
    LONGEST_UNROLLED_STEP = 128 / ACCUMULATED_RUN,
};

// A group times some tokens. On the way it prefetches `ahead_step` bytes for each k.
typedef struct float_tiles {
    const trv_matmul_block *block;
    const uint8_t *weights;
    size_t row;
    size_t count;
    uintptr_t ahead;
    size_t ahead_step;
} float_tiles;

SIMD_INLINE void add_float_column(trv_dtype dtype, size_t token_count, const uint8_t *weights,
                                  const float *const *tokens, size_t k,
                                  vf32 sums[FLOAT_TILE_TOKENS][GROUP_STRIPS]) {
    vf32 column[GROUP_STRIPS];
    UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
        column[strip] = load_weights(dtype, weights, k, strip);
    }
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        float x = tokens[token][k];
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            sums[token][strip] = accumulate(column[strip], x, sums[token][strip]);
        }
    }
}

SIMD_INLINE void multiply_float_tile(trv_dtype dtype, size_t token_count, size_t first,
                                     float_tiles *tiles) {
    const trv_matmul_block *block = tiles->block;
    const float *tokens[FLOAT_TILE_TOKENS];
    vf32 sums[FLOAT_TILE_TOKENS][GROUP_STRIPS];
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        tokens[token] =
            (const float *)((const char *)block->tokens + (first + token) * block->token_pitch);
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            sums[token][strip] = (vf32){0};
        }
    }

    const uint8_t *weights = tiles->weights;
    uintptr_t ahead = tiles->ahead;
    size_t step = tiles->ahead_step;
    size_t depth = block->depth;
    bool unrolls = LANES > 4 && token_count > 3 && step <= LONGEST_UNROLLED_STEP;
    size_t k = 0;
    for (size_t end = unrolls ? depth - depth % ACCUMULATED_RUN : 0; k < end;
         k += ACCUMULATED_RUN) {
        fetch_run(&ahead, ACCUMULATED_RUN * step);
        UNROLLED for (size_t i = 0; i < ACCUMULATED_RUN; i++) {
            add_float_column(dtype, token_count, weights, tokens, k + i, sums);
        }
    }
    for (; k < depth; k++, ahead += step) {
        prefetch(ahead, 1);
        add_float_column(dtype, token_count, weights, tokens, k, sums);
    }
    tiles->ahead = ahead;

    // The last rows go by way of memory, so that no call finds the sums in their registers.
    vf32 last[FLOAT_TILE_TOKENS][GROUP_STRIPS];
    size_t rows = block->row_count - tiles->row;
    float *out = block->out + first * block->out_pitch + tiles->row;
    float *to = rows < TRV_GROUP_ROWS ? (float *)last : out;
    size_t pitch = rows < TRV_GROUP_ROWS ? TRV_GROUP_ROWS : block->out_pitch;
    UNROLLED for (size_t token = 0; token < token_count; token++, to += pitch) {
        store_group(to, sums[token], TRV_GROUP_ROWS);
    }
    ROLLED for (size_t token = 0; rows < TRV_GROUP_ROWS && token < token_count; token++) {
        store_group(out + token * block->out_pitch, last[token], rows);
    }
}

SIMD_INLINE void multiply_float_group(trv_dtype dtype, float_tiles *tiles) {
    for (size_t token = 0, left = tiles->count; left > 0; left--) {
        size_t count = next_tile_size(tiles->block->token_count - token, left, FLOAT_TILE_TOKENS);
        if (count == FLOAT_TILE_TOKENS) {
            multiply_float_tile(dtype, FLOAT_TILE_TOKENS, token, tiles);
        } else if (count == 5) {
            multiply_float_tile(dtype, 5, token, tiles);
        } else if (count == 4) {
            multiply_float_tile(dtype, 4, token, tiles);
        } else if (count == 3) {
            multiply_float_tile(dtype, 3, token, tiles);
        } else {
            multiply_float_tile(dtype, 2, token, tiles);
        }
        token += count;
    }
}

#define FLOAT_GROUP_KERNEL(name, dtype)            \
    static void group_##name(float_tiles *tiles) { \
        multiply_float_group(dtype, tiles);        \
    }

FLOAT_GROUP_KERNEL(f16, TRV_F16)
FLOAT_GROUP_KERNEL(bf16, TRV_BF16)
FLOAT_GROUP_KERNEL(f32, TRV_F32)

static void (*const float_groups[TRV_F32 + 1])(float_tiles *tiles) = {
    [TRV_F16] = group_f16, [TRV_BF16] = group_bf16, [TRV_F32] = group_f32};

// While the tiles pass over one group, they fetch the next between them.
static void multiply_float_tiles(const trv_matmul_block *block) {
    size_t column_size = TRV_GROUP_ROWS * weight_size(block->dtype);
    size_t group_size = column_size * block->depth;
    float_tiles tiles = {block, block->weights,
                         .count = trv_divide_up(block->token_count, FLOAT_TILE_TOKENS)};
    size_t distance = tiles.count > 1 ? group_size : FLOAT_PREFETCH_DISTANCE;
    size_t steps = trv_divide_up(block->row_count, TRV_GROUP_ROWS) * tiles.count * block->depth;
    tiles.ahead = (uintptr_t)block->upcoming;
    tiles.ahead_step = block->upcoming ? trv_divide_up(block->upcoming_size, TRV_MAX(steps, 1))
                                       : trv_divide_up(column_size, tiles.count);

    for (; tiles.row < block->row_count; tiles.row += TRV_GROUP_ROWS) {
        tiles.ahead = block->upcoming ? tiles.ahead : (uintptr_t)tiles.weights + distance;
        float_groups[block->dtype](&tiles);
        tiles.weights += group_size;
    }
}

static trv_matmul_method find_float_method(trv_dtype dtype, size_t token_count) {
    (void)dtype;
    return (trv_matmul_method){TRV_FORM_F32, NULL,
                               token_count == 1 ? multiply_float_vector : multiply_float_tiles, 1};
}
