// Ops that put elements in order, or find the first in an order. Every sort is stable.
#ifndef TRIVET_SORTING_H
#define TRIVET_SORTING_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// Sorts `count` values of equal dimensions together, by the first `key_count`: each key settles the
// ties of the one before. Floats are in IEEE 754's total order: -NaN < -inf < -0 < 0 < inf < NaN.
TRV_API void trv_sort(trv_builder *builder, trv_value *const *inputs, size_t count,
                      size_t key_count, int axis, bool descending, trv_value **out_outputs);

// `region` takes two scalars of each input in turn, a0, b0, a1, b1, ..., and gives whether a comes
// before b. It must have no effect.
TRV_API void trv_sort_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                           size_t count, int axis, trv_value **out_outputs);

// The `k` greatest along the last axis, in descending total order, and their places as i32.
TRV_API void trv_top_k(trv_builder *builder, trv_value *x, int64_t k, trv_value **out_values,
                       trv_value **out_indices);

// The place of the first greatest or least element, or of the first NaN, as an integer of `dtype`.
// The axis is dropped, and must not be empty.
TRV_API trv_value *trv_argmax(trv_builder *builder, trv_value *x, int axis, trv_dtype dtype);
TRV_API trv_value *trv_argmin(trv_builder *builder, trv_value *x, int axis, trv_dtype dtype);

TRV_END_DECLARATIONS

#endif
