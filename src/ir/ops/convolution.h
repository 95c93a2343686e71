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
} trv_convolution_attributes;

#endif
