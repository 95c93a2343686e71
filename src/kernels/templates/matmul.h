// The matmul kernels of one tier, made from its strips.
#include "kernels/templates/dot.h"
#include "kernels/templates/matmul_float.h"
#include "kernels/templates/matmul_float_tiles.h"
#include "kernels/templates/matmul_panel.h"
#include "kernels/templates/matmul_q16.h"
#include "kernels/templates/matmul_streams.h"
#include "kernels/templates/rounding.h"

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

static trv_matmul_method find_quantized_method(trv_dtype dtype, size_t token_count) {
    if (dtype == TRV_Q16) {
        return find_q16_method(token_count);
    }
    if (token_count <= most_stream_tokens(dtype)) {
        return (trv_matmul_method){TRV_FORM_BYTES, round_to_byte_row, multiply_quantized_streams,
                                   1};
    }
    if (panel_form(layout_of(dtype)) == TRV_FORM_WIDE) {
        return (trv_matmul_method){TRV_FORM_WIDE, round_to_wide_row, multiply_quantized_tiles, 1};
    }
    return (trv_matmul_method){TRV_FORM_BYTES, round_to_byte_row, multiply_quantized_tiles, 1};
}

const trv_quantized_kernels TRV_TIER(trv_quantized_kernels) = {find_quantized_method};

const trv_matmul_kernels TRV_TIER(trv_matmul_kernels) = {
    .find_method = find_float_method,
    .columns = multiply_columns,
    .dots = DOT_KERNELS,
};
