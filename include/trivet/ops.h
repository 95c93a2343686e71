// Ops that make values, move elements, reduce and multiply. They have StableHLO's meaning.
//
// A negative axis counts from the end. Sizes, bounds and paddings may be symbols.
#ifndef TRIVET_OPS_H
#define TRIVET_OPS_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// Keeps a reference to the tensor, whose elements must not change from then on.
TRV_API trv_value *trv_constant(trv_builder *builder, trv_tensor *tensor);

TRV_API trv_value *trv_scalar(trv_builder *builder, trv_dtype dtype, double value);
TRV_API trv_value *trv_integer(trv_builder *builder, trv_dtype dtype, int64_t value);
TRV_API trv_value *trv_full(trv_builder *builder, trv_type type, double value);

// Each element is its own index along `axis`.
TRV_API trv_value *trv_iota(trv_builder *builder, trv_type type, int axis);

// A dimension as an i64 scalar, and back. A scalar that depends on data makes a run pause there to
// plan the rest, and a stream compute it at once.
TRV_API trv_value *trv_dim_to_value(trv_builder *builder, int64_t dim);
TRV_API int64_t trv_value_to_dim(trv_builder *builder, trv_value *scalar);

// One dimension may be -1, and is then whatever makes the counts agree.
TRV_API trv_value *trv_reshape(trv_builder *builder, trv_value *x, trv_ints dims);

// Inserts an axis of size 1, so that it is `axis` of the result.
TRV_API trv_value *trv_expand_dims(trv_builder *builder, trv_value *x, int axis);

// Axis i of `x`, which has the size of axes[i] or is 1, becomes axes[i] of the result.
TRV_API trv_value *trv_broadcast(trv_builder *builder, trv_value *x, trv_ints dims, trv_ints axes);

// As in NumPy: the last axes are lined up.
TRV_API trv_value *trv_broadcast_to(trv_builder *builder, trv_value *x, trv_ints dims);

// Axis i of the result is axis order[i] of `x`.
TRV_API trv_value *trv_transpose(trv_builder *builder, trv_value *x, trv_ints order);

TRV_API trv_value *trv_reverse(trv_builder *builder, trv_value *x, trv_ints axes);

// With TRV_NO_INTS for `steps`, each is 1.
TRV_API trv_value *trv_slice(trv_builder *builder, trv_value *x, trv_ints starts, trv_ints limits,
                             trv_ints steps);
TRV_API trv_value *trv_slice_axis(trv_builder *builder, trv_value *x, int axis, int64_t start,
                                  int64_t limit);

// `starts` has an integer scalar for each axis. They are clamped so that the slice fits.
TRV_API trv_value *trv_dynamic_slice(trv_builder *builder, trv_value *x, trv_value *const *starts,
                                     trv_ints sizes);
TRV_API trv_value *trv_dynamic_update_slice(trv_builder *builder, trv_value *x, trv_value *update,
                                            trv_value *const *starts);

TRV_API trv_value *trv_concat(trv_builder *builder, trv_value *const *parts, size_t count,
                              int axis);

// Puts the scalar `fill` before, after and between elements. A negative padding cuts. With
// TRV_NO_INTS for `interior`, each is 0.
TRV_API trv_value *trv_pad(trv_builder *builder, trv_value *x, trv_value *fill, trv_ints low,
                           trv_ints high, trv_ints interior);

typedef enum trv_reduction {
    TRV_REDUCE_SUM = 0,
    TRV_REDUCE_PRODUCT = 1,
    TRV_REDUCE_MAX = 2,
    TRV_REDUCE_MIN = 3,
    TRV_REDUCE_AND = 4,
    TRV_REDUCE_OR = 5,
    TRV_REDUCE_XOR = 6,
} trv_reduction;

// f16 and bf16 are reduced in f32 and rounded once. With `keep`, the axes stay, with size 1.
TRV_API trv_value *trv_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x,
                              trv_ints axes, bool keep);
TRV_API trv_value *trv_mean(trv_builder *builder, trv_value *x, trv_ints axes, bool keep);

// The result's axes are the batch axes, then the free ones of `a`, then those of `b`.
typedef struct trv_dot_axes {
    trv_ints a_batch;
    trv_ints b_batch;
    trv_ints a_contracted;
    trv_ints b_contracted;
} trv_dot_axes;

// With TRV_DTYPE_NONE, the result has the dtype of `a`.
TRV_API trv_value *trv_dot(trv_builder *builder, trv_value *a, trv_value *b, trv_dot_axes axes,
                           trv_dtype dtype);

// NumPy's matmul, with its vectors and broadcast batches.
TRV_API trv_value *trv_matmul(trv_builder *builder, trv_value *a, trv_value *b);

TRV_END_DECLARATIONS

#endif
