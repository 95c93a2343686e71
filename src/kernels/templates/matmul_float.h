// Matmul with f32, f16 and bf16 weights, over a tier's strips. Weights are widened as they are
// loaded, so there is no copy of them or of the tokens.

enum {
    FLOAT_TILE_TOKENS = 6,

    // A single token is bound by memory, which delivers most to several distant streams.
    FLOAT_STREAMS = 4,
    FLOAT_PREFETCH_DISTANCE = 1024,
};

SIMD_INLINE size_t weight_size(trv_dtype dtype) {
    return dtype == TRV_F32 ? 4 : 2;
}

SIMD_INLINE vf32 load_weights(trv_dtype dtype, const uint8_t *group, size_t k, size_t strip) {
    const void *from = group + (k * TRV_GROUP_ROWS + strip * LANES) * weight_size(dtype);
    if (dtype == TRV_F32) {
        return simd_load(from);
    }
    return dtype == TRV_F16 ? simd_load_f16(from) : load_bf16(from);
}

// A group times a few tokens. On the way it prefetches `ahead_step` bytes for each k.
typedef struct float_tile {
    const trv_matmul_block *block;
    const uint8_t *weights;
    size_t row_count;
    const uint8_t *tokens;
    float *out;
    uintptr_t ahead;
    size_t ahead_step;
} float_tile;

SIMD_INLINE void multiply_float_tile(trv_dtype dtype, size_t token_count, const float_tile *tile) {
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
                sums[token][strip] = fused(weights, x, sums[token][strip]);
            }
        }
    }

    UNROLLED for (size_t token = 0; token < token_count; token++) {
        vf32 group[GROUP_STRIPS];
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            group[strip] = sums[token][strip];
        }
        store_group(tile->out + token * block->out_pitch, group, tile->row_count);
    }
}

SIMD_INLINE void choose_float_tile(trv_dtype dtype, size_t token_count, const float_tile *tile) {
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

// While the tiles pass over one group, they fetch the next between them.
SIMD_INLINE void multiply_float_tiles(trv_dtype dtype, const trv_matmul_block *block) {
    size_t group_size = TRV_GROUP_ROWS * block->depth * weight_size(dtype);
    size_t tile_count = trv_divide_up(block->token_count, FLOAT_TILE_TOKENS);
    float_tile tile = {block, block->weights};
    tile.ahead_step = trv_divide_up(TRV_GROUP_ROWS * weight_size(dtype), tile_count);

    for (size_t row = 0; row < block->row_count; row += TRV_GROUP_ROWS) {
        tile.row_count = block->row_count - row;
        tile.ahead =
            (uintptr_t)tile.weights + (tile_count > 1 ? group_size : FLOAT_PREFETCH_DISTANCE);

        for (size_t token = 0, left = tile_count; left > 0; left--) {
            size_t count = next_tile_size(block->token_count - token, left);
            tile.tokens = (const uint8_t *)block->tokens + token * block->token_pitch;
            tile.out = block->out + token * block->out_pitch + row;
            choose_float_tile(dtype, count, &tile);
            tile.ahead += tile.ahead_step * block->depth;
            token += count;
        }
        tile.weights += group_size;
    }
}

SIMD_INLINE void multiply_float_streams(trv_dtype dtype, const trv_matmul_block *block,
                                        const size_t rows[FLOAT_STREAMS]) {
    const uint8_t *groups[FLOAT_STREAMS];
    vf32 sums[FLOAT_STREAMS][GROUP_STRIPS];
    UNROLLED for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
        groups[stream] =
            (const uint8_t *)block->weights + rows[stream] * block->depth * weight_size(dtype);
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            sums[stream][strip] = (vf32){0};
        }
    }

    for (size_t k = 0; k < block->depth; k++) {
        vf32 x = (vf32)broadcast((const float *)block->tokens + k);
        size_t ahead = k * TRV_GROUP_ROWS * weight_size(dtype) + FLOAT_PREFETCH_DISTANCE;
        UNROLLED for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
            prefetch((uintptr_t)groups[stream] + ahead, 1);
            UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
                vf32 weights = load_weights(dtype, groups[stream], k, strip);
                sums[stream][strip] = fused(weights, x, sums[stream][strip]);
            }
        }
    }

    UNROLLED for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
        vf32 group[GROUP_STRIPS];
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            group[strip] = sums[stream][strip];
        }
        store_group(block->out + rows[stream], group, block->row_count - rows[stream]);
    }
}

// Each stream takes a run of groups. One that has run out repeats the first stream's group.
SIMD_INLINE void multiply_float_vector(trv_dtype dtype, const trv_matmul_block *block) {
    size_t run = trv_round_up(trv_divide_up(block->row_count, FLOAT_STREAMS), TRV_GROUP_ROWS);
    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        size_t rows[FLOAT_STREAMS];
        for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
            size_t row = first + stream * run;
            rows[stream] = row < block->row_count ? row : first;
        }
        multiply_float_streams(dtype, block, rows);
    }
}

#define FLOAT_KERNEL(name, dtype)                                              \
    static __attribute__((noinline)) void name(const trv_matmul_block *block) { \
        if (block->token_count == 1) {                                         \
            multiply_float_vector(dtype, block);                               \
        } else {                                                               \
            multiply_float_tiles(dtype, block);                                \
        }                                                                      \
    }

FLOAT_KERNEL(multiply_f32, TRV_F32)
FLOAT_KERNEL(multiply_f16, TRV_F16)
FLOAT_KERNEL(multiply_bf16, TRV_BF16)

static void multiply_floats(const trv_matmul_block *block) {
    if (block->dtype == TRV_F32) {
        multiply_f32(block);
    } else if (block->dtype == TRV_F16) {
        multiply_f16(block);
    } else {
        multiply_bf16(block);
    }
}
