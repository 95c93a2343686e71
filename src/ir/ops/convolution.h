// The attributes of a convolution node.
#ifndef TRV_IR_OPS_CONVOLUTION_H
#define TRV_IR_OPS_CONVOLUTION_H

#include <trivet/convolution.h>

#include "ir/op.h"

// As in trv_convolution_options, with every default written out. The operands and the result have
// one dtype, which is not f16 or bf16.
typedef struct trv_convolution_attributes {
    trv_ints input_axes;
    trv_ints kernel_axes;
    trv_ints output_axes;
    trv_ints strides;
    trv_ints padding_low;
    trv_ints padding_high;
    trv_ints input_dilation;
    trv_ints kernel_dilation;
    trv_ints reversal;
    int64_t feature_groups;
    int64_t batch_groups;

    // Empty, unless the kernel is TRV_PACKED: then these were its dimensions, and it has a row for
    // each output feature, which runs over the spatial axes and within them over the input
    // features.
    trv_ints packed_dims;
} trv_convolution_attributes;

// The kernel's type, with the dimensions that it had before any packing.
trv_type trv_convolution_kernel_type(const trv_node *node);

// The axes of an operand that has its batch first and its features last, as `input_axes` has them.
trv_ints trv_features_last_axes(int rank);

#endif
