// A few tokens times f32, f16 or bf16 weights, which are widened as they are loaded.

enum {
    // They are bound by memory, which delivers most to several distant streams.
    FLOAT_STREAMS = 4,
    FLOAT_PREFETCH_DISTANCE = 1024,

    // Where one stream is preferred, its chain of multiply-adds would still be slower than memory.
    FEWEST_FLOAT_STREAMS = 2,
    FAR_PREFETCH_DISTANCE = 4096,

    FLOAT_STREAM_TOKENS = 8,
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

// One group from each stream, and the tokens that meet them.
typedef struct float_streams {
    size_t depth;
    const uint8_t *groups[FLOAT_STREAMS];
    const float *tokens[FLOAT_STREAM_TOKENS];
} float_streams;

typedef vf32 float_sums[FLOAT_STREAM_TOKENS][FLOAT_STREAMS][GROUP_STRIPS];
typedef void float_streams_kernel(const float_streams *at, float_sums out);

// Runs `body` for each `stream`, `strip` and `token`.
#define FOR_EACH_FLOAT_SUM(body)                                                \
    UNROLLED for (size_t token = 0; token < token_count; token++) {             \
        UNROLLED for (size_t stream = 0; stream < stream_count; stream++) {     \
            UNROLLED for (size_t strip = 0; strip < GROUP_STRIPS; strip++) body \
        }                                                                       \
    }

SIMD_INLINE void multiply_float_streams(trv_dtype dtype, size_t stream_count, size_t token_count,
                                        const float_streams *at, float_sums out) {
    size_t distance =
        stream_count == FLOAT_STREAMS ? FLOAT_PREFETCH_DISTANCE : FAR_PREFETCH_DISTANCE;
    float_sums sums;
    FOR_EACH_FLOAT_SUM({ sums[token][stream][strip] = (vf32){0}; })

    for (size_t k = 0; k < at->depth; k++) {
        UNROLLED for (size_t stream = 0; stream < stream_count; stream++) {
            prefetch((uintptr_t)at->groups[stream] + k * TRV_GROUP_ROWS * weight_size(dtype) +
                         distance,
                     1);
        }
        FOR_EACH_FLOAT_SUM({
            vf32 *sum = &sums[token][stream][strip];
            *sum = simd_fma(load_weights(dtype, at->groups[stream], k, strip),
                            (vf32)broadcast(at->tokens[token] + k), *sum);
        })
    }

    FOR_EACH_FLOAT_SUM({ out[token][stream][strip] = sums[token][stream][strip]; })
}

// Defines the table `name`, of a kernel for each type.
#define FLOAT_STREAMS_KERNEL(name, dtype, streams, tokens)                \
    static void name##_##dtype(const float_streams *at, float_sums out) { \
        multiply_float_streams(TRV_##dtype, streams, tokens, at, out);    \
    }
#define FLOAT_STREAMS_KERNELS(name, streams, tokens)         \
    FLOAT_STREAMS_KERNEL(name, F16, streams, tokens)         \
    FLOAT_STREAMS_KERNEL(name, BF16, streams, tokens)        \
    FLOAT_STREAMS_KERNEL(name, F32, streams, tokens)         \
    static float_streams_kernel *const name[TRV_F32 + 1] = { \
        [TRV_F16] = name##_F16, [TRV_BF16] = name##_BF16, [TRV_F32] = name##_F32};

// Each stream takes a run of groups, and the kernel `step` tokens at a time. A stream that has run
// out repeats the first stream's group, and a missing token the last.
SIMD_INLINE void multiply_in_float_streams(const trv_matmul_block *block,
                                           float_streams_kernel *kernel, size_t stream_count,
                                           size_t step) {
    size_t row_size = block->depth * weight_size(block->dtype);
    size_t run = trv_round_up(trv_divide_up(block->row_count, stream_count), TRV_GROUP_ROWS);
    float_streams at = {block->depth};
    float_sums sums;

    for (size_t first = 0; first < run; first += TRV_GROUP_ROWS) {
        for (size_t stream = 0, row = first; stream < stream_count; stream++, row += run) {
            at.groups[stream] =
                (const uint8_t *)block->weights + (row < block->row_count ? row : first) * row_size;
        }

        for (size_t token = 0; token < block->token_count; token += step) {
            size_t count = TRV_MIN(block->token_count - token, step);
            for (size_t i = 0; i < step; i++) {
                at.tokens[i] =
                    (const float *)((const uint8_t *)block->tokens +
                                    (token + TRV_MIN(i, count - 1)) * block->token_pitch);
            }
            kernel(&at, sums);

            for (size_t i = 0; i < count; i++) {
                float *out = block->out + (token + i) * block->out_pitch;
                for (size_t stream = 0, row = first; row < block->row_count; stream++, row += run) {
                    store_group(out + row, sums[i][stream], block->row_count - row);
                }
            }
        }
    }
}

FLOAT_STREAMS_KERNELS(by_one, FLOAT_STREAMS, 1)
FLOAT_STREAMS_KERNELS(by_one_in_fewest, FEWEST_FLOAT_STREAMS, 1)

static void multiply_float_vector(const trv_matmul_block *block) {
    bool wants_few = block->read_pattern == TRV_READ_ONE_STREAM_FAR;
    multiply_in_float_streams(block, (wants_few ? by_one_in_fewest : by_one)[block->dtype],
                              wants_few ? FEWEST_FLOAT_STREAMS : FLOAT_STREAMS, 1);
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
