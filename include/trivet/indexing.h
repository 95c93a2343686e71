// Ops that pick elements by index.
#ifndef TRIVET_INDEXING_H
#define TRIVET_INDEXING_H

#include <trivet/graph.h>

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

TRV_END_DECLARATIONS

#endif
