// NumPy's and PyTorch's ways of working on arrays, made from the primitives.
#ifndef TRIVET_ARRAYS_H
#define TRIVET_ARRAYS_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// `x` repeated along each axis.
TRV_API trv_value *trv_tile(trv_builder *builder, trv_value *x, trv_ints repeats);

// `x` with `update` written from `starts` on. It must fit.
TRV_API trv_value *trv_assign(trv_builder *builder, trv_value *x, trv_value *update,
                              trv_ints starts);

// Each element of `indices`, which has the rank of `x`, picks along `axis` at its own place on the
// other axes. Indices are clamped.
TRV_API trv_value *trv_take_along(trv_builder *builder, trv_value *x, trv_value *indices, int axis);

// The inverses of trv_take and trv_take_along. With `add`, updates are added to what is there, and
// otherwise the last at each place stays. Those outside `x` are dropped.
TRV_API trv_value *trv_put(trv_builder *builder, trv_value *x, trv_value *indices,
                           trv_value *updates, int axis, bool add);
TRV_API trv_value *trv_put_along(trv_builder *builder, trv_value *x, trv_value *indices,
                                 trv_value *updates, int axis, bool add);

// The slices along `axis` at which a vector of bools is true. It may be shorter than the axis.
TRV_API trv_value *trv_compress(trv_builder *builder, trv_value *x, trv_value *mask, int axis);

// The indices of the elements that are not zero, in order, as i64[rank, count].
TRV_API trv_value *trv_nonzero(trv_builder *builder, trv_value *x);

// A new last axis of `depth`, with 1 at each index and 0 elsewhere.
TRV_API trv_value *trv_one_hot(trv_builder *builder, trv_value *indices, int64_t depth,
                               trv_dtype dtype);

TRV_API trv_value *trv_clamp(trv_builder *builder, trv_value *x, trv_value *low, trv_value *high);

// The remainder that has the divisor's sign, where trv_rem's has the dividend's.
TRV_API trv_value *trv_mod(trv_builder *builder, trv_value *a, trv_value *b);

// The mean squared distance from the mean.
TRV_API trv_value *trv_variance(trv_builder *builder, trv_value *x, trv_ints axes, bool keep);

// round(x / scale) + zero_point, with ties to even, saturated to the integer type of `zero_point`;
// and (q - zero_point) * scale. Both parameters are broadcast. For whole blocks, see trv_convert.
TRV_API trv_value *trv_quantize_affine(trv_builder *builder, trv_value *x, trv_value *scale,
                                       trv_value *zero_point);
TRV_API trv_value *trv_dequantize_affine(trv_builder *builder, trv_value *q, trv_value *scale,
                                         trv_value *zero_point);

TRV_END_DECLARATIONS

#endif
