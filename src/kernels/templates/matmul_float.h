// One token times f32, f16 or bf16 weights, which are widened as they are loaded.

enum {
    // A single token is bound by memory, which delivers most to several distant streams.
    FLOAT_STREAMS = 4,
    FLOAT_PREFETCH_DISTANCE = 1024,

    // Where one stream is preferred, its chain of multiply-adds would still be slower than memory.
    FEWEST_FLOAT_STREAMS = 2,
    FAR_FLOAT_PREFETCH_DISTANCE = 4096,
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

// One group from each stream, times one token.
SIMD_INLINE void multiply_float_streams(trv_dtype dtype, size_t count, size_t distance,
                                        const trv_matmul_block *block,
                                        const uint8_t *const groups[FLOAT_STREAMS],
                                        vf32 out[FLOAT_STREAMS][GROUP_STRIPS]) {
    vf32 sums[FLOAT_STREAMS][GROUP_STRIPS];
    UNROLLED for (size_t stream = 0; stream < count; stream++) {
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            sums[stream][strip] = (vf32){0};
        }
    }

    for (size_t k = 0; k < block->depth; k++) {
        vf32 x = (vf32)broadcast((const float *)block->tokens + k);
        size_t ahead = k * TRV_GROUP_ROWS * weight_size(dtype) + distance;
        UNROLLED for (size_t stream = 0; stream < count; stream++) {
            prefetch((uintptr_t)groups[stream] + ahead, 1);
            UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
                vf32 weights = load_weights(dtype, groups[stream], k, strip);
                sums[stream][strip] = simd_fma(weights, x, sums[stream][strip]);
            }
        }
    }

    UNROLLED for (size_t stream = 0; stream < count; stream++) {
        UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) {
            out[stream][strip] = sums[stream][strip];
        }
    }
}

typedef void float_streams_kernel(const trv_matmul_block *block, const uint8_t *const groups[],
                                  vf32 (*out)[GROUP_STRIPS]);

#define FLOAT_STREAMS_KERNEL(name, dtype)                                                        \
    static void streams_##name(const trv_matmul_block *block, const uint8_t *const groups[],     \
                               vf32(*out)[GROUP_STRIPS]) {                                       \
        if (block->prefers_one_stream) {                                                         \
            multiply_float_streams(dtype, FEWEST_FLOAT_STREAMS, FAR_FLOAT_PREFETCH_DISTANCE,     \
                                   block, groups, out);                                          \
        } else {                                                                                 \
            multiply_float_streams(dtype, FLOAT_STREAMS, FLOAT_PREFETCH_DISTANCE, block, groups, \
                                   out);                                                         \
        }                                                                                        \
    }

FLOAT_STREAMS_KERNEL(f16, TRV_F16)
FLOAT_STREAMS_KERNEL(bf16, TRV_BF16)
FLOAT_STREAMS_KERNEL(f32, TRV_F32)

static float_streams_kernel *const float_streams[TRV_F32 + 1] = {
    [TRV_F16] = streams_f16, [TRV_BF16] = streams_bf16, [TRV_F32] = streams_f32};

// Each stream takes a run of groups. One that has run out repeats the first stream's group.
static void multiply_float_vector(const trv_matmul_block *block) {
    size_t row_size = block->depth * weight_size(block->dtype);
    size_t count = block->prefers_one_stream ? FEWEST_FLOAT_STREAMS : FLOAT_STREAMS;
    size_t run = trv_round_up(trv_divide_up(block->row_count, count), TRV_GROUP_ROWS);

    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        const uint8_t *groups[FLOAT_STREAMS];
        for (size_t stream = 0, row = first; stream < count; stream++, row += run) {
            groups[stream] =
                (const uint8_t *)block->weights + (row < block->row_count ? row : first) * row_size;
        }

        vf32 sums[FLOAT_STREAMS][GROUP_STRIPS];
        float_streams[block->dtype](block, groups, sums);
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
