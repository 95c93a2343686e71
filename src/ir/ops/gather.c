// StableHLO's gather, and NumPy's take in terms of it.
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(gather, TRV_FIELD(gather, offset_dims, INTS),
           TRV_FIELD(gather, collapsed_slice_dims, INTS),
           TRV_FIELD(gather, operand_batching_dims, INTS),
           TRV_FIELD(gather, start_indices_batching_dims, INTS),
           TRV_FIELD(gather, start_index_map, INTS), TRV_FIELD(gather, index_vector_dim, INT),
           TRV_FIELD(gather, slice_sizes, DIMS));

static bool is_sorted(const trv_ints *axes) {
    for (int i = 1; i < axes->count; i++) {
        if (axes->values[i - 1] > axes->values[i]) {
            return false;
        }
    }
    return true;
}

static trv_status check_indices(const trv_gather_axes *axes, const trv_type *operand,
                                const trv_type *indices) {
    int64_t vector_axis = axes->index_vector_dim;
    TRV_TRY(trv_expect_kind(indices, TRV_KIND_INTEGER, "the indices"));
    TRV_EXPECT(vector_axis >= 0 && vector_axis <= indices->rank,
               "index_vector_dim must be at most %d, found %lld", indices->rank,
               (long long)vector_axis);
    TRV_TRY(trv_expect_axes(&axes->start_index_map, operand->rank, "start_index_map"));
    TRV_EXPECT(trv_dims_agree(vector_axis < indices->rank ? indices->dims[vector_axis] : 1,
                              axes->start_index_map.count),
               "an index must have an entry for each of the axes %s",
               TRV_SHOW_INTS(&axes->start_index_map));

    const trv_ints *batch = &axes->start_indices_batching_dims;
    TRV_TRY(trv_expect_axes(&axes->operand_batching_dims, operand->rank, "operand_batching_dims"));
    TRV_TRY(trv_expect_axes(batch, indices->rank, "start_indices_batching_dims"));
    TRV_TRY(
        trv_expect_count(batch, axes->operand_batching_dims.count, "start_indices_batching_dims"));
    for (int i = 0; i < batch->count; i++) {
        int64_t axis = axes->operand_batching_dims.values[i];
        TRV_EXPECT(batch->values[i] != vector_axis &&
                       trv_ints_find(&axes->start_index_map, axis) < 0 &&
                       trv_ints_find(&axes->collapsed_slice_dims, axis) < 0,
                   "batching axis %d has another role too", (int)axis);
        TRV_EXPECT(trv_dims_agree(operand->dims[axis], indices->dims[batch->values[i]]),
                   "batching axis %d differs from the indices' in size", (int)axis);
    }
    return TRV_OK;
}

// With no index, nothing is read, and the operand may be empty too.
static bool has_no_index(const trv_gather_axes *axes, const trv_type *indices) {
    for (int axis = 0; axis < indices->rank; axis++) {
        if (axis != axes->index_vector_dim && indices->dims[axis] == 0) {
            return true;
        }
    }
    return false;
}

static trv_status check_slice(const trv_gather_axes *axes, const trv_type *operand,
                              const trv_type *indices, const trv_ints *window) {
    TRV_TRY(trv_expect_count(&axes->slice_sizes, operand->rank, "slice_sizes"));
    for (int axis = 0; axis < operand->rank; axis++) {
        int64_t size = axes->slice_sizes.values[axis];
        bool is_kept = trv_ints_find(window, axis) >= 0;
        bool is_batch = trv_ints_find(&axes->operand_batching_dims, axis) >= 0;
        TRV_EXPECT(trv_dim_fits(0, size) &&
                       (trv_dim_fits(size, operand->dims[axis]) || has_no_index(axes, indices)),
                   "a slice of %s does not fit", TRV_SHOW_INTS(&axes->slice_sizes));
        TRV_EXPECT(is_kept || (is_batch ? trv_dim_fits(size, 1) : trv_dims_agree(size, 1)),
                   "axis %d is left out of the result, so its slice size must be 1", axis);
    }
    return TRV_OK;
}

trv_status trv_infer_gather(trv_node *node) {
    const trv_gather_axes *axes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    const trv_type *indices = trv_input_type(node, 1);
    TRV_TRY(trv_expect_axes(&axes->collapsed_slice_dims, operand->rank, "collapsed_slice_dims"));
    TRV_TRY(check_indices(axes, operand, indices));

    trv_ints window =
        trv_other_axes(operand->rank, &axes->collapsed_slice_dims, &axes->operand_batching_dims);
    trv_ints batch = trv_other_axes(indices->rank, &TRV_INTS(axes->index_vector_dim), NULL);
    trv_type type = {operand->dtype, TRV_DENSE, window.count + batch.count};
    TRV_TRY(check_slice(axes, operand, indices, &window));
    TRV_EXPECT(type.rank <= TRV_MAX_RANK, "the result would have more than %d axes", TRV_MAX_RANK);
    TRV_TRY(trv_expect_count(&axes->offset_dims, window.count, "offset_dims"));
    TRV_TRY(trv_expect_axes(&axes->offset_dims, type.rank, "offset_dims"));
    TRV_EXPECT(is_sorted(&axes->offset_dims), "offset_dims must be in order");

    for (int axis = 0, next_batch = 0; axis < type.rank; axis++) {
        int offset = trv_ints_find(&axes->offset_dims, axis);
        type.dims[axis] = offset >= 0 ? axes->slice_sizes.values[window.values[offset]]
                                      : indices->dims[batch.values[next_batch++]];
    }
    node->outputs[0].type = type;
    return TRV_OK;
}

trv_value *trv_gather(trv_builder *builder, trv_value *x, trv_value *indices,
                      trv_gather_axes axes) {
    return TRV_EMIT(builder, TRV_OP_GATHER, &axes, x, indices);
}

trv_value *trv_take(trv_builder *builder, trv_value *x, trv_value *indices, int axis) {
    const trv_type *type = trv_value_type(x);
    int index_rank = trv_value_type(indices)->rank;
    int64_t place = trv_axis_of(axis, type->rank);
    if (place < 0 || place >= type->rank) {
        return trv_builder_fail(builder, "take(%s): there is no axis %d", TRV_SHOW_TYPE(type),
                                axis);
    }

    trv_gather_axes axes = {.collapsed_slice_dims = TRV_INTS(place),
                            .start_index_map = TRV_INTS(place),
                            .index_vector_dim = index_rank,
                            .slice_sizes = trv_type_dims(type)};
    axes.slice_sizes.values[place] = 1;
    for (int i = 0; i + 1 < type->rank; i++) {
        trv_ints_push(&axes.offset_dims, i < place ? i : i + index_rank);
    }
    return trv_gather(builder, x, indices, axes);
}
