// Ops that read and write elements by index.
#ifndef TRIVET_INDEXING_H
#define TRIVET_INDEXING_H

#include <trivet/ops.h>

TRV_BEGIN_DECLARATIONS

// The dimension numbers of StableHLO's gather, under the same names.
typedef struct trv_gather_axes {
    trv_ints offset_dims;
    trv_ints collapsed_slice_dims;
    trv_ints operand_batching_dims;
    trv_ints start_indices_batching_dims;
    trv_ints start_index_map;
    int64_t index_vector_dim;
    trv_ints slice_sizes;
} trv_gather_axes;

// Indices are clamped so that each slice fits.
TRV_API trv_value *trv_gather(trv_builder *builder, trv_value *x, trv_value *indices,
                              trv_gather_axes axes);

// NumPy's take, with clamped indices: the axes of `indices` replace `axis`.
TRV_API trv_value *trv_take(trv_builder *builder, trv_value *x, trv_value *indices, int axis);

// The dimension numbers of StableHLO's scatter, under the same names.
typedef struct trv_scatter_axes {
    trv_ints update_window_dims;
    trv_ints inserted_window_dims;
    trv_ints input_batching_dims;
    trv_ints scatter_indices_batching_dims;
    trv_ints scatter_dims_to_operand_dims;
    int64_t index_vector_dim;
} trv_scatter_axes;

// `x` with `updates` written at `indices`. Elements that fall outside `x` are dropped. Windows are
// applied in the order of their indices, so of several at one place, the last stays.
TRV_API trv_value *trv_scatter(trv_builder *builder, trv_value *x, trv_value *indices,
                               trv_value *updates, trv_scatter_axes axes);

// The same, with each update combined with the element that is there.
TRV_API trv_value *trv_scatter_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x,
                                      trv_value *indices, trv_value *updates,
                                      trv_scatter_axes axes);

// The same for `count` values at once. `region` takes a scalar of each input and then one of each
// update, and gives the new elements.
TRV_API void trv_scatter_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                              trv_value *indices, trv_value *const *updates, size_t count,
                              trv_scatter_axes axes, trv_value **out_outputs);

TRV_END_DECLARATIONS

#endif
