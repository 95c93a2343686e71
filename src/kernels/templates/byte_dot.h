// The kernels for quantized weights of a tier that has byte dot products.
#include "kernels/templates/byte_dot_panel.h"
#include "kernels/templates/byte_dot_rounding.h"
#include "kernels/templates/matmul_q16.h"
#include "kernels/templates/matmul_streams.h"

#define X(type, block_size)                                                           \
    static void streams_##type(const streams *at, size_t part_count,                  \
                               stream_totals *restrict totals) {                      \
        multiply_streams(TRV_##type, block_size, *at, part_count, totals);            \
    }                                                                                 \
    static void unpack_##type(panel_part *parts, size_t place, const uint8_t *packed, \
                              size_t part_count) {                                    \
        unpack_group(TRV_##type, block_size, parts, place, packed, part_count);       \
    }
QUANTIZED_TYPES(X)
#undef X

static void multiply_few_tokens(const trv_matmul_block *block) {
#define X(type, block_size) [TRV_##type] = streams_##type,
    static streams_kernel *const kernels[TRV_DTYPE_COUNT] = {QUANTIZED_TYPES(X)};
#undef X
    multiply_in_streams(block, kernels[block->dtype]);
}

static void multiply_many_tokens(const trv_matmul_block *block) {
#define X(type, block_size) [TRV_##type] = unpack_##type,
    static unpack_kernel *const kernels[TRV_DTYPE_COUNT] = {QUANTIZED_TYPES(X)};
#undef X
    multiply_panels(block, kernels[block->dtype]);
}

static trv_matmul_method find_method(trv_dtype dtype, size_t token_count) {
    if (dtype == TRV_Q16) {
        return find_q16_method(token_count);
    }
    if (token_count <= most_stream_tokens(dtype)) {
        return (trv_matmul_method){TRV_FORM_DOT, round_to_dot_row, multiply_few_tokens, 1};
    }
    return (trv_matmul_method){TRV_FORM_DOT, round_to_dot_row, multiply_many_tokens, PANEL_GROUPS};
}

const trv_quantized_kernels TRV_TIER(trv_quantized_kernels) = {find_method};
