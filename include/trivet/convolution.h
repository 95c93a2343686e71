// Convolution over any number of spatial axes, with StableHLO's meaning.
#ifndef TRIVET_CONVOLUTION_H
#define TRIVET_CONVOLUTION_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// An empty list stands for the default.
typedef struct trv_convolution_options {
    size_t size;

    // Which axis plays each part. By default they come in this order, as in PyTorch.
    trv_ints input_axes;  // Batch, feature, spatial axes.
    trv_ints kernel_axes; // Output feature, input feature, spatial axes.
    trv_ints output_axes; // Batch, feature, spatial axes.

    // A number for each spatial axis.
    trv_ints strides;         // 1 by default.
    trv_ints padding_low;     // 0 by default. A negative padding cuts.
    trv_ints padding_high;    // The same.
    trv_ints input_dilation;  // 1 by default. More gives a transposed convolution.
    trv_ints kernel_dilation; // 1 by default.
    trv_ints reversal;        // 1 where the kernel is flipped, and by default 0.

    // Group g of the output features sees only group g of the input's features, or of its batch.
    // At most one of the two is above 1.
    int64_t feature_groups;
    int64_t batch_groups;

    // With TRV_DTYPE_NONE, the input's.
    trv_dtype result_dtype;
} trv_convolution_options;

TRV_API void trv_convolution_options_init_sized(trv_convolution_options *options, size_t size);
#define trv_convolution_options_init(options) \
    trv_convolution_options_init_sized(options, sizeof(trv_convolution_options))

// f16 and bf16 are summed in f32 and rounded once.
TRV_API trv_value *trv_convolution(trv_builder *builder, trv_value *input, trv_value *kernel,
                                   const trv_convolution_options *options);

TRV_END_DECLARATIONS

#endif
