// Reductions over sliding windows, and reductions by a region.
//
// A region that reduces `count` values at once takes a scalar for each running result and then one
// for each input, and gives the next results. It must be associative and have no effect.
#ifndef TRIVET_REDUCTION_H
#define TRIVET_REDUCTION_H

#include <trivet/ops.h>

TRV_BEGIN_DECLARATIONS

// `initial` has a scalar for each input, which the region must leave without influence.
TRV_API void trv_reduce_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                             trv_value *const *initial, size_t count, trv_ints axes,
                             trv_value **out_outputs);

// The window of StableHLO's reduce_window. Each list has a number for every axis. All but `sizes`
// may be TRV_NO_INTS, for steps of 1 and no padding.
typedef struct trv_window {
    trv_ints sizes;
    trv_ints strides;
    trv_ints padding_low;
    trv_ints padding_high;
    trv_ints input_dilation;
    trv_ints window_dilation;
} trv_window;

// Pooling. Padding has no influence on the result.
TRV_API trv_value *trv_reduce_window(trv_builder *builder, trv_reduction reduction, trv_value *x,
                                     trv_window window);

// Padding holds the initial values.
TRV_API void trv_reduce_window_with(trv_builder *builder, trv_builder *region,
                                    trv_value *const *inputs, trv_value *const *initial,
                                    size_t count, trv_window window, trv_value **out_outputs);

// Each element becomes the reduction of those up to it along `axis` or, with `reverse`, from it on.
TRV_API trv_value *trv_cumulative(trv_builder *builder, trv_reduction reduction, trv_value *x,
                                  int axis, bool reverse);

TRV_END_DECLARATIONS

#endif
