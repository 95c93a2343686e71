// Many tokens times float weights, in 16 registers. Weights are widened as they are loaded, so
// there is no copy of them or of the tokens. It follows matmul_float.h.

enum {
    FLOAT_TILE_TOKENS = 6
};

// A group times a few tokens. On the way it prefetches `ahead_step` bytes for each k.
typedef struct float_tile {
    vf32 sums[FLOAT_TILE_TOKENS][GROUP_STRIPS];
    const trv_matmul_block *block;
    const uint8_t *weights;
    const uint8_t *tokens;
    uintptr_t ahead;
    size_t ahead_step;
} float_tile;

SIMD_INLINE void multiply_float_tile(trv_dtype dtype, size_t token_count, float_tile *tile) {
    const trv_matmul_block *block = tile->block;
    const float *tokens[FLOAT_TILE_TOKENS];
    vf32 sums[FLOAT_TILE_TOKENS][GROUP_STRIPS];
    UNROLLED for (size_t token = 0; token < token_count; token++) {
        tokens[token] = (const float *)(tile->tokens + token * block->token_pitch);
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            sums[token][strip] = (vf32){0};
        }
    }

    uintptr_t ahead = tile->ahead;
    for (size_t k = 0; k < block->depth; k++, ahead += tile->ahead_step) {
        prefetch(ahead, 1);
        UNROLLED for (size_t token = 0; token < token_count; token++) {
            vf32 x = (vf32)broadcast(tokens[token] + k);
            UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
                vf32 weights = load_weights(dtype, tile->weights, k, strip);
                sums[token][strip] = simd_fma(weights, x, sums[token][strip]);
            }
        }
    }

    UNROLLED for (size_t token = 0; token < token_count; token++) {
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            tile->sums[token][strip] = sums[token][strip];
        }
    }
}

SIMD_INLINE void choose_float_tile(trv_dtype dtype, size_t token_count, float_tile *tile) {
    switch (token_count) {
    case 2:
        multiply_float_tile(dtype, 2, tile);
        break;
    case 3:
        multiply_float_tile(dtype, 3, tile);
        break;
    case 4:
        multiply_float_tile(dtype, 4, tile);
        break;
    case 5:
        multiply_float_tile(dtype, 5, tile);
        break;
    default:
        multiply_float_tile(dtype, FLOAT_TILE_TOKENS, tile);
    }
}

#define FLOAT_TILE_KERNEL(name, dtype)                              \
    static void tile_##name(size_t token_count, float_tile *tile) { \
        choose_float_tile(dtype, token_count, tile);                \
    }

FLOAT_TILE_KERNEL(f16, TRV_F16)
FLOAT_TILE_KERNEL(bf16, TRV_BF16)
FLOAT_TILE_KERNEL(f32, TRV_F32)

static void (*const float_tiles[TRV_F32 + 1])(size_t token_count, float_tile *tile) = {
    [TRV_F16] = tile_f16, [TRV_BF16] = tile_bf16, [TRV_F32] = tile_f32};

// While the tiles pass over one group, they fetch the next between them.
static void multiply_float_tiles(const trv_matmul_block *block) {
    size_t column_size = TRV_GROUP_ROWS * weight_size(block->dtype);
    size_t group_size = column_size * block->depth;
    size_t tile_count = trv_divide_up(block->token_count, FLOAT_TILE_TOKENS);
    size_t distance = tile_count > 1 ? group_size : FLOAT_PREFETCH_DISTANCE;

    float_tile tile;
    tile.block = block;
    tile.weights = block->weights;
    tile.ahead_step = trv_divide_up(column_size, tile_count);

    for (size_t row = 0; row < block->row_count; row += TRV_GROUP_ROWS) {
        tile.ahead = (uintptr_t)tile.weights + distance;
        for (size_t token = 0, left = tile_count; left > 0; left--) {
            size_t count = next_tile_size(block->token_count - token, left, FLOAT_TILE_TOKENS);
            tile.tokens = (const uint8_t *)block->tokens + token * block->token_pitch;
            float_tiles[block->dtype](count, &tile);
            tile.ahead += tile.ahead_step * block->depth;

            for (size_t i = 0; i < count; i++, token++) {
                store_group(block->out + token * block->out_pitch + row, tile.sums[i],
                            block->row_count - row);
            }
        }
        tile.weights += group_size;
    }
}

static trv_matmul_method find_float_method(trv_dtype dtype, size_t token_count) {
    (void)dtype;
    return (trv_matmul_method){TRV_FORM_F32, NULL,
                               token_count == 1 ? multiply_float_vector : multiply_float_tiles, 1};
}
