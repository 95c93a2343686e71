// Layers over values laid out as [batch, channels, spatial axes...], with PyTorch's meaning. A list
// has a number for each spatial axis. See also trv_convolution.
#ifndef TRIVET_IMAGES_H
#define TRIVET_IMAGES_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// With TRV_NO_INTS, the strides are the sizes and there is no padding. Padding is on both sides. It
// counts towards an average only with `count_padding`.
TRV_API trv_value *trv_max_pool(trv_builder *builder, trv_value *x, trv_ints sizes,
                                trv_ints strides, trv_ints padding);
TRV_API trv_value *trv_average_pool(trv_builder *builder, trv_value *x, trv_ints sizes,
                                    trv_ints strides, trv_ints padding, bool count_padding);

typedef enum trv_resampling {
    TRV_RESAMPLE_NEAREST = 0,
    TRV_RESAMPLE_LINEAR = 1,
    TRV_RESAMPLE_CUBIC = 2,
    TRV_RESAMPLE_AREA = 3, // Adaptive average pooling.
} trv_resampling;

// To the spatial dimensions `sizes`, which like those of `x` must be numbers. `align_corners`
// concerns linear and cubic resampling.
TRV_API trv_value *trv_interpolate(trv_builder *builder, trv_value *x, trv_ints sizes,
                                   trv_resampling resampling, bool align_corners);

// The kernel is [input channels, output channels / groups, spatial axes...]. With TRV_NO_INTS, the
// strides and the dilation are 1, and both paddings 0.
TRV_API trv_value *trv_transposed_convolution(trv_builder *builder, trv_value *x, trv_value *kernel,
                                              trv_ints strides, trv_ints padding,
                                              trv_ints output_padding, trv_ints dilation,
                                              int64_t groups);

// The other operands have an element for each channel. `scale` and `bias` may be NULL. With as many
// groups as channels, a group norm is an instance norm.
TRV_API trv_value *trv_batch_norm(trv_builder *builder, trv_value *x, trv_value *mean,
                                  trv_value *variance, trv_value *scale, trv_value *bias,
                                  double epsilon);
TRV_API trv_value *trv_group_norm(trv_builder *builder, trv_value *x, int64_t groups,
                                  trv_value *scale, trv_value *bias, double epsilon);

TRV_END_DECLARATIONS

#endif
