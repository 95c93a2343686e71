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

// One group from each stream, times one token.
SIMD_INLINE void multiply_float_streams(trv_dtype dtype, const trv_matmul_block *block,
                                        const uint8_t *const groups[FLOAT_STREAMS],
                                        vf32 out[FLOAT_STREAMS][GROUP_STRIPS]) {
    vf32 sums[FLOAT_STREAMS][GROUP_STRIPS];
    UNROLLED for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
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
                sums[stream][strip] = simd_fma(weights, x, sums[stream][strip]);
            }
        }
    }

    UNROLLED for (size_t stream = 0; stream < FLOAT_STREAMS; stream++) {
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            out[stream][strip] = sums[stream][strip];
        }
    }
}

typedef struct float_kernels {
    void (*tile)(size_t token_count, float_tile *tile);
    void (*streams)(const trv_matmul_block *block, const uint8_t *const groups[],
                    vf32 (*out)[GROUP_STRIPS]);
} float_kernels;

#define FLOAT_KERNELS(name, dtype)                                                           \
    static void tile_##name(size_t token_count, float_tile *tile) {                          \
        choose_float_tile(dtype, token_count, tile);                                         \
    }                                                                                        \
    static void streams_##name(const trv_matmul_block *block, const uint8_t *const groups[], \
                               vf32(*out)[GROUP_STRIPS]) {                                   \
        multiply_float_streams(dtype, block, groups, out);                                   \
    }

FLOAT_KERNELS(f16, TRV_F16)
FLOAT_KERNELS(bf16, TRV_BF16)
FLOAT_KERNELS(f32, TRV_F32)

static const float_kernels float_types[TRV_F32 + 1] = {
    [TRV_F16] = {tile_f16, streams_f16},
    [TRV_BF16] = {tile_bf16, streams_bf16},
    [TRV_F32] = {tile_f32, streams_f32},
};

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
            float_types[block->dtype].tile(count, &tile);
            tile.ahead += tile.ahead_step * block->depth;

            for (size_t i = 0; i < count; i++, token++) {
                store_group(block->out + token * block->out_pitch + row, tile.sums[i],
                            block->row_count - row);
            }
        }
        tile.weights += group_size;
    }
}

// Each stream takes a run of groups. One that has run out repeats the first stream's group.
static void multiply_float_vector(const trv_matmul_block *block) {
    size_t row_size = block->depth * weight_size(block->dtype);
    size_t run = trv_round_up(trv_divide_up(block->row_count, FLOAT_STREAMS), TRV_GROUP_ROWS);

    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        const uint8_t *groups[FLOAT_STREAMS];
        for (size_t stream = 0, row = first; stream < FLOAT_STREAMS; stream++, row += run) {
            groups[stream] =
                (const uint8_t *)block->weights + (row < block->row_count ? row : first) * row_size;
        }

        vf32 sums[FLOAT_STREAMS][GROUP_STRIPS];
        float_types[block->dtype].streams(block, groups, sums);
        for (size_t stream = 0, row = first; row < block->row_count; stream++, row += run) {
            store_group(block->out + row, sums[stream], block->row_count - row);
        }
    }
}

SIMD_INLINE void add_columns(float *out, const float *token, const float *weights, ptrdiff_t pitch,
                             size_t row_count, ptrdiff_t column_count) {
    vf32 factors[FLOAT_STREAMS];
    UNROLLED for (ptrdiff_t k = 0; k < column_count; k++) {
        factors[k] = simd_splat(token[k]);
    }

    for (size_t row = 0; row < row_count; row += LANES) {
        vf32 sum = simd_load_up_to(out + row, row_count - row);
        UNROLLED for (ptrdiff_t k = 0; k < column_count; k++) {
            sum = simd_fma(simd_load_up_to(weights + k * pitch + row, row_count - row), factors[k],
                           sum);
        }
        simd_store_up_to(out + row, sum, row_count - row);
    }
}

static void multiply_columns(float *out, const float *token, const float *weights, ptrdiff_t pitch,
                             size_t row_count, size_t depth) {
    memset(out, 0, row_count * sizeof *out);
    size_t k = 0;
    for (; k + FLOAT_STREAMS <= depth; k += FLOAT_STREAMS) {
        add_columns(out, token + k, weights + (ptrdiff_t)k * pitch, pitch, row_count,
                    FLOAT_STREAMS);
    }
    for (; k < depth; k++) {
        add_columns(out, token + k, weights + (ptrdiff_t)k * pitch, pitch, row_count, 1);
    }
}
