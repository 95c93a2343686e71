// The matmul kernels of one tier, made from its strips.
#include "kernels/templates/dot.h"
#include "kernels/templates/matmul_float.h"
#include "kernels/templates/matmul_panel.h"
#include "kernels/templates/matmul_streams.h"
#include "kernels/templates/rounding.h"

// Each type with the size of its block, which the kernels need as a constant.
// clang-format off
#define QUANTIZED_TYPES(X) \
    X(Q8_0, 34) X(Q4_0, 18)  X(Q4_1, 20)  X(Q5_0, 22)  X(Q5_1, 24)  X(IQ4_NL, 18) \
    X(Q2_K, 84) X(Q3_K, 110) X(Q4_K, 144) X(Q5_K, 176) X(Q6_K, 210) X(IQ4_XS, 136)
// clang-format on

#define X(type, block_size)                                                                   \
    static void streams_##type(const streams *at, size_t part_count, stream_totals *totals) { \
        multiply_streams(TRV_##type, block_size, *at, part_count, totals);                    \
    }                                                                                         \
    static void unpack_##type(panel_part *parts, const uint8_t *packed, size_t part_count) {  \
        unpack_panel(TRV_##type, block_size, parts, packed, part_count);                      \
    }
QUANTIZED_TYPES(X)
#undef X

static const struct {
    streams_kernel *streams;
    unpack_kernel *unpack;
} quantized_types[TRV_DTYPE_COUNT] = {
#define X(type, block_size) [TRV_##type] = {streams_##type, unpack_##type},
    QUANTIZED_TYPES(X)
#undef X
};

static void multiply_quantized_streams(const trv_matmul_block *block) {
    multiply_in_streams(block, quantized_types[block->dtype].streams);
}

static void multiply_quantized_tiles(const trv_matmul_block *block) {
    multiply_tokens(block, quantized_types[block->dtype].unpack);
}

static trv_matmul_method find_method(trv_dtype dtype, size_t token_count) {
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return (trv_matmul_method){TRV_FORM_F32, NULL,
                                   token_count == 1 ? multiply_float_vector : multiply_float_tiles};
    }
    if (token_count <= most_stream_tokens(dtype)) {
        return (trv_matmul_method){TRV_FORM_BYTES, round_to_byte_row, multiply_quantized_streams};
    }
    if (panel_form(layout_of(dtype)) == TRV_FORM_WIDE) {
        return (trv_matmul_method){TRV_FORM_WIDE, round_to_wide_row, multiply_quantized_tiles};
    }
    return (trv_matmul_method){TRV_FORM_BYTES, round_to_byte_row, multiply_quantized_tiles};
}

const trv_matmul_kernels TRV_TIER(trv_matmul_kernels) = {
    .find_method = find_method,
    .columns = multiply_columns,
    .dots = DOT_KERNELS,
};
