// Scatter. The comments name the constraints of StableHLO's specification.
#include "ir/ops/regions.h"
#include "ir/shape.h"

TRV_SCHEMA(scatter, TRV_FIELD(scatter, combiner, OP),
           TRV_FIELD(scatter, axes.update_window_dims, INTS),
           TRV_FIELD(scatter, axes.inserted_window_dims, INTS),
           TRV_FIELD(scatter, axes.input_batching_dims, INTS),
           TRV_FIELD(scatter, axes.scatter_indices_batching_dims, INTS),
           TRV_FIELD(scatter, axes.scatter_dims_to_operand_dims, INTS),
           TRV_FIELD(scatter, axes.index_vector_dim, INT));

// C7 to C15, C20 to C22.
static trv_status check_lists(const trv_scatter_axes *axes, int input_rank, int index_rank,
                              int update_rank) {
    const trv_ints *window = &axes->update_window_dims;
    TRV_TRY(trv_expect_axes(window, update_rank, "update_window_dims"));
    TRV_TRY(trv_expect_axes(&axes->inserted_window_dims, input_rank, "inserted_window_dims"));
    TRV_TRY(trv_expect_axes(&axes->input_batching_dims, input_rank, "input_batching_dims"));
    TRV_TRY(trv_expect_axes(&axes->scatter_indices_batching_dims, index_rank,
                            "scatter_indices_batching_dims"));
    TRV_TRY(trv_expect_axes(&axes->scatter_dims_to_operand_dims, input_rank,
                            "scatter_dims_to_operand_dims"));
    TRV_EXPECT(axes->index_vector_dim >= 0 && axes->index_vector_dim <= index_rank,
               "expected index_vector_dim from 0 to %d, found %lld", index_rank,
               (long long)axes->index_vector_dim);

    for (int i = 1; i < window->count; i++) {
        TRV_EXPECT(window->values[i - 1] < window->values[i], "update_window_dims must ascend");
    }
    for (int i = 0; i < axes->input_batching_dims.count; i++) {
        int64_t axis = axes->input_batching_dims.values[i];
        TRV_EXPECT(trv_ints_find(&axes->inserted_window_dims, axis) < 0 &&
                       trv_ints_find(&axes->scatter_dims_to_operand_dims, axis) < 0,
                   "batching axis %lld is also inserted or indexed", (long long)axis);
    }
    return TRV_OK;
}

// C16 to C19.
static trv_status check_indices(const trv_scatter_axes *axes, const trv_type *input,
                                const trv_type *indices) {
    TRV_TRY(trv_expect_kind(indices, TRV_KIND_INTEGER, "the indices"));
    TRV_TRY(trv_expect_count(&axes->scatter_indices_batching_dims, axes->input_batching_dims.count,
                             "scatter_indices_batching_dims"));

    for (int i = 0; i < axes->input_batching_dims.count; i++) {
        int64_t axis = axes->scatter_indices_batching_dims.values[i];
        TRV_EXPECT(axis != axes->index_vector_dim, "index_vector_dim cannot be a batching axis");
        TRV_EXPECT(
            trv_dims_agree(indices->dims[axis], input->dims[axes->input_batching_dims.values[i]]),
            "the input and the indices differ in batching axis %d", i);
    }

    int64_t length =
        axes->index_vector_dim < indices->rank ? indices->dims[axes->index_vector_dim] : 1;
    TRV_EXPECT(trv_dims_agree(length, axes->scatter_dims_to_operand_dims.count),
               "expected index vectors of %d numbers, found %lld",
               axes->scatter_dims_to_operand_dims.count, (long long)length);
    return TRV_OK;
}

// C2 and C4.
static trv_status check_updates(const trv_scatter_axes *axes, const trv_type *input,
                                const trv_type *indices, const trv_type *updates) {
    const trv_ints *window = &axes->update_window_dims;
    trv_ints covered =
        trv_other_axes(input->rank, &axes->inserted_window_dims, &axes->input_batching_dims);
    TRV_TRY(trv_expect_count(window, covered.count, "update_window_dims"));
    for (int i = 0; i < window->count; i++) {
        TRV_EXPECT(trv_dim_fits(updates->dims[window->values[i]], input->dims[covered.values[i]]),
                   "the window is larger than axis %lld of the input",
                   (long long)covered.values[i]);
    }

    trv_ints scattered = trv_other_axes(updates->rank, window, NULL);
    trv_ints listed = trv_other_axes(indices->rank, &TRV_INTS(axes->index_vector_dim), NULL);
    TRV_EXPECT(scattered.count == listed.count, "expected updates of rank %d, found %d",
               listed.count + window->count, updates->rank);
    for (int i = 0; i < listed.count; i++) {
        TRV_EXPECT(
            trv_dims_agree(updates->dims[scattered.values[i]], indices->dims[listed.values[i]]),
            "axis %lld of the updates differs from axis %lld of the indices",
            (long long)scattered.values[i], (long long)listed.values[i]);
    }
    return TRV_OK;
}

static trv_status infer_outputs(trv_node *node) {
    const trv_scatter_axes *axes = &((const trv_scatter_attributes *)node->attributes)->axes;
    size_t count = node->output_count;
    TRV_EXPECT(node->input_count == 2 * count + 1, "expected an input and an update per result");

    trv_type input;
    trv_type updates;
    const trv_type *indices = trv_input_type(node, count);
    TRV_TRY(trv_expect_same_dims(node->inputs, count, &input));
    TRV_TRY(trv_expect_same_dims(node->inputs + count + 1, count, &updates));
    TRV_TRY(check_lists(axes, input.rank, indices->rank, updates.rank));
    TRV_TRY(check_indices(axes, &input, indices));
    TRV_TRY(check_updates(axes, &input, indices, &updates));

    for (size_t i = 0; i < count; i++) {
        trv_dtype dtype = trv_input_type(node, i)->dtype;
        trv_dtype found = trv_input_type(node, count + 1 + i)->dtype;
        TRV_EXPECT(found == dtype, "expected updates of %s, found %s", trv_dtype_name(dtype),
                   trv_dtype_name(found));
        node->outputs[i].type = trv_type_with_dtype(&input, dtype);
    }
    return TRV_OK;
}

trv_status trv_infer_scatter(trv_node *node) {
    const trv_scatter_attributes *attributes = node->attributes;
    TRV_TRY(trv_expect_combiner(attributes->combiner, trv_input_type(node, 0)));
    return infer_outputs(node);
}

trv_status trv_infer_scatter_with(trv_node *node) {
    TRV_TRY(infer_outputs(node));
    return trv_expect_combining_region(node);
}

trv_value *trv_scatter(trv_builder *builder, trv_value *x, trv_value *indices, trv_value *updates,
                       trv_scatter_axes axes) {
    trv_scatter_attributes attributes = {TRV_COMBINER_REPLACE, axes};
    return TRV_EMIT(builder, TRV_OP_SCATTER, &attributes, x, indices, updates);
}

trv_value *trv_scatter_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x,
                              trv_value *indices, trv_value *updates, trv_scatter_axes axes) {
    trv_scatter_attributes attributes = {trv_combiner_of_reduction(builder, reduction), axes};
    return TRV_EMIT(builder, TRV_OP_SCATTER, &attributes, x, indices, updates);
}

void trv_scatter_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                      trv_value *indices, trv_value *const *updates, size_t count,
                      trv_scatter_axes axes, trv_value **out_outputs) {
    trv_value **operands = trv_join_operands(builder, inputs, indices, updates, count);
    trv_scatter_attributes attributes = {TRV_COMBINER_REPLACE, axes};
    trv_operation operation = {TRV_OP_SCATTER_WITH, &attributes, operands,
                               2 * count + 1,       &region,     1};

    if (operands && count == 1 &&
        trv_region_is_combiner(region, trv_value_type(inputs[0])->dtype, &attributes.combiner)) {
        operation.op = TRV_OP_SCATTER;
        operation.region_count = 0;
    }
    trv_emit_operation(builder, &operation, out_outputs, count);
}
