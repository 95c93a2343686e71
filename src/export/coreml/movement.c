// Ops that make values or move elements.
#include "base/arithmetic.h"
#include "export/coreml/ops.h"
#include "ir/shape.h"
#include "tensor/tensor.h"

trv_mil_view trv_coreml_constant(const trv_coreml_site *site) {
    const trv_constant_attributes *constant = site->node->attributes;
    return trv_mil_view_of((trv_mil_value){site->type, .elements = constant->tensor->data});
}

trv_mil_view trv_coreml_iota(const trv_coreml_site *site) {
    int64_t axis = ((const trv_iota_attributes *)site->node->attributes)->axis;
    trv_mil_view view = trv_mil_view_of(trv_mil_count(site->mil, &site->type, axis));
    view.dims = trv_type_dims(&site->type);
    return view;
}

trv_mil_view trv_coreml_reshape(const trv_coreml_site *site) {
    trv_mil_value x = trv_mil_whole(site->mil, site->inputs);
    return trv_mil_view_of(trv_mil_reshape(site->mil, x, trv_type_dims(&site->type)));
}

// The operand's axes keep their order in the tensor, and the new ones go before the first of them
// that follows them in the result.
trv_mil_view trv_coreml_broadcast(const trv_coreml_site *site) {
    const trv_ints *targets = &((const trv_broadcast_attributes *)site->node->attributes)->axes;
    const trv_mil_view *x = site->inputs;
    trv_ints added = trv_other_axes(site->type.rank, targets, NULL);
    trv_mil_view view = {.dims = trv_type_dims(&site->type)};
    trv_ints dims = {0};

    for (int old = 0, next = 0; view.axes.count < site->type.rank;) {
        int64_t target = old < targets->count ? targets->values[x->axes.values[old]] : INT64_MAX;
        bool is_added = next < added.count && added.values[next] < target;
        trv_ints_push(&view.axes, is_added ? added.values[next++] : target);
        trv_ints_push(&dims, is_added ? 1 : x->tensor.type.dims[old++]);
    }
    view.tensor = trv_mil_reshape(site->mil, x->tensor, dims);
    return view;
}

trv_mil_view trv_coreml_transpose(const trv_coreml_site *site) {
    const trv_ints *order = &((const trv_axes_attributes *)site->node->attributes)->axes;
    trv_mil_view view = *site->inputs;
    for (int i = 0; i < order->count; i++) {
        view.axes.values[i] = trv_ints_find(order, view.axes.values[i]);
    }
    view.dims = trv_type_dims(&site->type);
    return view;
}

trv_mil_view trv_coreml_reverse(const trv_coreml_site *site) {
    trv_ints axes = ((const trv_axes_attributes *)site->node->attributes)->axes;
    if (axes.count == 0) {
        return *site->inputs;
    }
    trv_mil_value x = trv_mil_whole(site->mil, site->inputs);
    return trv_mil_view_of(
        TRV_MIL(site->mil, "reverse", x.type, {"x", x}, {"axes", trv_mil_ints(site->mil, axes)}));
}

static trv_mil_value slice(trv_mil *mil, trv_mil_value x, trv_slice_attributes bounds,
                           const trv_type *type) {
    if (trv_type_same_dims(&x.type, type)) {
        return x;
    }

    // A step beyond the axis takes one element, as the axis's own size does, which fits in 32 bits.
    for (int axis = 0; axis < type->rank; axis++) {
        bounds.steps.values[axis] = TRV_MIN(bounds.steps.values[axis], x.type.dims[axis]);
    }
    trv_mil_value none = trv_mil_vector(mil, TRV_BOOL, TRV_NO_INTS.values, type->rank);
    return TRV_MIL(
        mil, "slice_by_index", *type, {"x", x}, {"begin", trv_mil_ints(mil, bounds.starts)},
        {"end", trv_mil_ints(mil, bounds.limits)}, {"stride", trv_mil_ints(mil, bounds.steps)},
        {"begin_mask", none}, {"end_mask", none}, {"squeeze_mask", none});
}

trv_mil_view trv_coreml_slice(const trv_coreml_site *site) {
    const trv_slice_attributes *bounds = site->node->attributes;
    trv_mil_value x = trv_mil_whole(site->mil, site->inputs);
    return trv_mil_view_of(slice(site->mil, x, *bounds, &site->type));
}

// The values of `parts`, whole and with their axes in that order, joined along one of those.
static trv_mil_value join(trv_mil *mil, const trv_mil_view *parts, size_t count, trv_ints axes,
                          int axis) {
    trv_mil_value first = trv_mil_arrange(mil, parts, axes);
    trv_mil_argument *arguments = trv_mil_allocate(mil, count + 2, sizeof *arguments);
    if (!arguments || count == 1) {
        return first;
    }

    trv_type type = first.type;
    arguments[0] = (trv_mil_argument){"values", first};
    for (size_t i = 1; i < count; i++) {
        arguments[i] = (trv_mil_argument){"values", trv_mil_arrange(mil, &parts[i], axes)};
        type.dims[axis] += arguments[i].value.type.dims[axis];
    }
    arguments[count] = (trv_mil_argument){"axis", trv_mil_scalar(mil, TRV_I32, axis)};
    arguments[count + 1] = (trv_mil_argument){"interleave", trv_mil_scalar(mil, TRV_BOOL, false)};
    return trv_mil_emit(mil, "concat", type, arguments, count + 2);
}

trv_mil_view trv_coreml_concat(const trv_coreml_site *site) {
    trv_ints axes = site->inputs->axes;
    int axis = trv_ints_find(&axes, ((const trv_axis_attributes *)site->node->attributes)->axis);
    return trv_mil_view_with_axes(
        join(site->mil, site->inputs, site->node->input_count, axes, axis), axes);
}

// MIL leaves an index outside its tensor undefined. `greatest` runs along the last axis.
static trv_mil_value clamp(trv_mil *mil, trv_mil_value indices, trv_ints greatest) {
    indices = trv_mil_binary(mil, "maximum", TRV_I32, indices, trv_mil_scalar(mil, TRV_I32, 0));
    return trv_mil_binary(mil, "minimum", TRV_I32, indices, trv_mil_ints(mil, greatest));
}

trv_mil_view trv_coreml_dynamic_slice(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    if (site->node->input_count == 1) {
        return *site->inputs;
    }

    trv_mil_value x = trv_mil_whole(mil, site->inputs);
    trv_ints slack = {0};
    for (int axis = 0; axis < x.type.rank; axis++) {
        trv_ints_push(&slack, x.type.dims[axis] - site->type.dims[axis]);
    }
    trv_mil_value starts =
        clamp(mil, join(mil, site->inputs + 1, x.type.rank, TRV_INTS(0), 0), slack);
    return trv_mil_view_of(TRV_MIL(mil, "slice_by_size", site->type, {"x", x}, {"begin", starts},
                                   {"size", trv_mil_ints(mil, trv_type_dims(&site->type))}));
}

const char *trv_coreml_check_pad(const trv_node *node) {
    const trv_pad_attributes *pad = node->attributes;
    for (int axis = 0; axis < pad->low.count; axis++) {
        if (pad->interior.values[axis] != 0) {
            return "Core ML does not pad between elements";
        }
        int64_t size = trv_input_type(node, 0)->dims[axis];
        int64_t low = pad->low.values[axis];
        int64_t high = pad->high.values[axis];
        if (low <= -size || TRV_MIN(high, 0) <= -size - TRV_MIN(low, 0)) {
            return "Core ML takes no empty tensor, and the padding cuts off every element";
        }
    }
    return trv_match_constant(node->inputs[1]) ? NULL : "Core ML pads only with a constant";
}

// Negative paddings are cut off first.
trv_mil_view trv_coreml_pad(const trv_coreml_site *site) {
    const trv_pad_attributes *pad = site->node->attributes;
    trv_ints axes = site->inputs->axes;
    trv_mil_value x = trv_mil_arrange(site->mil, site->inputs, axes);
    trv_slice_attributes bounds = {.steps = trv_ints_repeat(1, axes.count)};
    trv_type kept = x.type;
    trv_type padded = x.type;
    int64_t widths[2 * TRV_MAX_RANK];

    for (size_t i = 0; i < (size_t)axes.count; i++) {
        int64_t low = pad->low.values[axes.values[i]];
        int64_t high = pad->high.values[axes.values[i]];
        trv_ints_push(&bounds.starts, TRV_MAX(-low, 0));
        trv_ints_push(&bounds.limits, x.type.dims[i] + TRV_MIN(high, 0));
        kept.dims[i] = bounds.limits.values[i] - bounds.starts.values[i];
        padded.dims[i] += low + high;
        widths[2 * i] = TRV_MAX(low, 0);
        widths[2 * i + 1] = TRV_MAX(high, 0);
    }

    x = slice(site->mil, x, bounds, &kept);
    if (!trv_type_same_dims(&kept, &padded)) {
        x = TRV_MIL(
            site->mil, "pad", padded, {"x", x},
            {"pad", trv_mil_vector(site->mil, TRV_I32, widths, 2 * axes.count)},
            {"mode", trv_mil_text("constant")},
            {"constant_val", trv_mil_reshape(site->mil, site->inputs[1].tensor, TRV_NO_INTS)});
    }
    return trv_mil_view_with_axes(x, axes);
}

const char *trv_coreml_check_gather(const trv_node *node) {
    const trv_gather_axes *axes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    for (int axis = 0; axis < operand->rank; axis++) {
        bool is_chosen = trv_ints_find(&axes->start_index_map, axis) >= 0 ||
                         trv_ints_find(&axes->operand_batching_dims, axis) >= 0;
        if (axes->slice_sizes.values[axis] != (is_chosen ? 1 : operand->dims[axis])) {
            return "Core ML gathers one element of each indexed axis, and all of the others";
        }
    }
    return NULL;
}

// For each place among the indices, the row at which its batch starts.
static trv_mil_value batch_starts(const trv_coreml_site *site, const trv_ints *places,
                                  const trv_type *table, size_t count) {
    const trv_gather_axes *axes = site->node->attributes;
    const trv_ints *batch = &axes->start_indices_batching_dims;
    int chosen = batch->count + axes->start_index_map.count;
    trv_type grid = trv_type_of(TRV_I32, trv_mil_pick(&site->inputs[1].dims, places));

    int32_t *starts = trv_mil_allocate(site->mil, count, sizeof *starts);
    for (int k = 0; starts && k < batch->count; k++) {
        int axis = trv_ints_find(places, batch->values[k]);
        size_t period = trv_type_span(&grid, axis + 1, grid.rank);
        size_t rows = trv_type_span(table, k + 1, chosen);
        for (size_t i = 0; i < count; i++) {
            starts[i] += (int32_t)(i / period % grid.dims[axis] * rows);
        }
    }
    return (trv_mil_value){TRV_TYPE(TRV_I32, (int64_t)count), .elements = starts};
}

// The row that each index names in `table`, whose axes are the batching ones, the indexed ones and
// the rest. `places` are the axes of the indices but for that of the index vector.
static trv_mil_value row_numbers(const trv_coreml_site *site, const trv_ints *places,
                                 const trv_type *table) {
    trv_mil *mil = site->mil;
    const trv_gather_axes *axes = site->node->attributes;
    int first = axes->operand_batching_dims.count;
    int length = axes->start_index_map.count;
    trv_ints greatest = {0};
    trv_ints strides = {0};
    for (int axis = first; axis < first + length; axis++) {
        trv_ints_push(&greatest, table->dims[axis] - 1);
        trv_ints_push(&strides, (int64_t)trv_type_span(table, axis + 1, first + length));
    }

    trv_ints order = *places;
    if (order.count < site->inputs[1].dims.count) {
        trv_ints_push(&order, axes->index_vector_dim);
    }
    trv_mil_value rows = trv_mil_arrange(mil, &site->inputs[1], order);
    int64_t count = (int64_t)trv_type_elements(&rows.type) / length;
    rows = trv_mil_reshape(mil, rows, length > 1 ? TRV_INTS(count, length) : TRV_INTS(count));
    rows = clamp(mil, rows, greatest);

    if (length > 1) {
        rows = trv_mil_binary(mil, "mul", TRV_I32, rows, trv_mil_ints(mil, strides));
        rows = trv_mil_reduce(mil, "reduce_sum", rows, TRV_INTS(1));
        rows = trv_mil_reshape(mil, rows, TRV_INTS(count));
    }
    if (first > 0) {
        rows = trv_mil_binary(mil, "add", TRV_I32, rows, batch_starts(site, places, table, count));
    }
    return rows;
}

// Every such gather takes rows of a matrix.
trv_mil_view trv_coreml_gather(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    const trv_gather_axes *axes = site->node->attributes;
    trv_ints order = trv_mil_join(axes->operand_batching_dims, axes->start_index_map);
    int chosen = order.count;
    order = trv_mil_join(order, trv_other_axes(site->inputs->dims.count, &order, NULL));
    trv_mil_value table = trv_mil_arrange(mil, site->inputs, order);

    trv_ints places = trv_other_axes(trv_input_type(site->node, 1)->rank,
                                     &TRV_INTS(axes->index_vector_dim), NULL);
    trv_mil_value rows = row_numbers(site, &places, &table.type);
    int64_t width = (int64_t)trv_type_span(&table.type, chosen, order.count);
    table = trv_mil_reshape(mil, table,
                            TRV_INTS((int64_t)trv_type_span(&table.type, 0, chosen), width));

    trv_mil_value zero = trv_mil_scalar(mil, TRV_I32, 0);
    trv_mil_value taken =
        TRV_MIL(mil, "gather", TRV_TYPE(site->type.dtype, rows.type.dims[0], width), {"x", table},
                {"indices", rows}, {"axis", zero}, {"batch_dims", zero},
                {"validate_indices", trv_mil_scalar(mil, TRV_BOOL, false)});

    trv_ints layout =
        trv_mil_join(trv_other_axes(site->type.rank, &axes->offset_dims, NULL), axes->offset_dims);
    trv_ints dims = trv_type_dims(&site->type);
    return trv_mil_view_with_axes(trv_mil_reshape(mil, taken, trv_mil_pick(&dims, &layout)),
                                  layout);
}
