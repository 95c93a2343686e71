// Lowers the ops that only give a new view of memory, and so mostly take no step.
#include "backends/cpu/lowering.h"
#include "ir/ops/attributes.h"

static trv_status alias(trv_planner *planner, const trv_node *node, const trv_view *view) {
    trv_plan_alias(planner, node->outputs, view);
    return TRV_OK;
}

static trv_status alias_dense(trv_planner *planner, const trv_node *node, trv_address address) {
    trv_view view = trv_view_dense(address, &node->outputs[0].type);
    return alias(planner, node, &view);
}

trv_status trv_lower_constant(trv_planner *planner, const trv_node *node) {
    trv_address address;
    TRV_TRY(trv_plan_constant(planner, trv_match_constant(node->outputs)->data, &address));
    return alias_dense(planner, node, address);
}

// One line of numbers is made while planning, and repeated along the other axes.
trv_status trv_lower_iota(trv_planner *planner, const trv_node *node) {
    const trv_iota_attributes *attributes = node->attributes;
    size_t count = (size_t)attributes->dims.values[attributes->axis];
    void *line = trv_allocate_aligned(&trv_planner_arena(planner)->allocator, count,
                                      trv_dtype_size(attributes->dtype));
    TRV_TRY(TRV_ALLOCATED(line));
    for (size_t i = 0; i < count; i++) {
        trv_element_set_i64(attributes->dtype, line, i, (int64_t)i);
    }

    trv_view view = {.type = node->outputs[0].type};
    view.strides[attributes->axis] = 1;
    TRV_TRY(trv_plan_constant(planner, line, &view.address));
    return alias(planner, node, &view);
}

trv_status trv_lower_bitcast(trv_planner *planner, const trv_node *node) {
    const trv_type *type = &node->outputs[0].type;
    trv_view view = trv_plan_view(planner, node->inputs[0]);
    if (type->rank == view.type.rank) {
        view.type = *type;
        return alias(planner, node, &view);
    }

    // A copy gives wider elements their alignment.
    trv_address address;
    TRV_TRY(trv_plan_output(planner, node->outputs, &address));
    trv_view to = trv_view_dense(address, &view.type);
    return trv_plan_copy(planner, &to, &view);
}

trv_status trv_lower_reshape(trv_planner *planner, const trv_node *node) {
    trv_ints dims = trv_type_dims(&node->outputs[0].type);
    trv_view view = trv_plan_view(planner, node->inputs[0]);
    if (trv_view_reshape(&view, &dims, &view)) {
        return alias(planner, node, &view);
    }

    trv_address address;
    TRV_TRY(trv_plan_compact(planner, &view, &address));
    return alias_dense(planner, node, address);
}

trv_status trv_lower_broadcast(trv_planner *planner, const trv_node *node) {
    const trv_ints *axes = &((const trv_broadcast_attributes *)node->attributes)->axes;
    trv_view operand = trv_plan_view(planner, node->inputs[0]);
    trv_view view = {operand.address, node->outputs[0].type};

    for (int axis = 0; axis < operand.type.rank; axis++) {
        view.strides[axes->values[axis]] = operand.type.dims[axis] == 1 ? 0 : operand.strides[axis];
    }
    return alias(planner, node, &view);
}

trv_status trv_lower_transpose(trv_planner *planner, const trv_node *node) {
    trv_view operand = trv_plan_view(planner, node->inputs[0]);
    trv_view view =
        trv_view_transpose(&operand, &((const trv_axes_attributes *)node->attributes)->axes);
    return alias(planner, node, &view);
}

trv_status trv_lower_reverse(trv_planner *planner, const trv_node *node) {
    const trv_ints *axes = &((const trv_axes_attributes *)node->attributes)->axes;
    trv_view view = trv_plan_view(planner, node->inputs[0]);

    for (int i = 0; i < axes->count; i++) {
        int axis = (int)axes->values[i];
        trv_view_narrow(&view, axis, view.type.dims[axis] - 1, view.type.dims[axis], -1);
    }
    return alias(planner, node, &view);
}

// Quantized values have no gaps, so blocks that are cut from each row are copied, as bytes.
static trv_status copy_blocks(trv_planner *planner, const trv_node *node, const trv_view *cut) {
    const trv_type *whole = trv_input_type(node, 0);
    int last = whole->rank - 1;
    trv_type bytes = TRV_TYPE(TRV_U8, (int64_t)trv_type_span(&cut->type, 0, last),
                              (int64_t)trv_dtype_bytes(whole->dtype, (size_t)cut->type.dims[last]));
    trv_view from = trv_view_dense(cut->address, &bytes);
    trv_view to = from;
    from.strides[0] = (ptrdiff_t)trv_dtype_bytes(whole->dtype, (size_t)whole->dims[last]);

    TRV_TRY(trv_plan_output(planner, node->outputs, &to.address));
    return trv_plan_copy(planner, &to, &from);
}

trv_status trv_lower_slice(trv_planner *planner, const trv_node *node) {
    const trv_slice_attributes *attributes = node->attributes;
    trv_view view = trv_plan_view(planner, node->inputs[0]);

    for (int axis = 0; axis < view.type.rank; axis++) {
        trv_view_narrow(&view, axis, attributes->starts.values[axis],
                        node->outputs[0].type.dims[axis], attributes->steps.values[axis]);
    }
    if (trv_dtype_is(view.type.dtype, TRV_KIND_QUANTIZED) && !trv_view_is_dense(&view)) {
        return copy_blocks(planner, node, &view);
    }
    return alias(planner, node, &view);
}
