// Ops that cut values and put them together: the slices, concat and pad.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(slice, TRV_FIELD(slice, starts, DIMS), TRV_FIELD(slice, limits, DIMS),
           TRV_FIELD(slice, steps, DIMS));
TRV_SCHEMA(pad, TRV_FIELD(pad, low, DIMS), TRV_FIELD(pad, high, DIMS),
           TRV_FIELD(pad, interior, DIMS));
TRV_SCHEMA(axis, TRV_FIELD(axis, axis, INT));

static trv_status slice_dim(int64_t start, int64_t limit, int64_t step, int axis, int64_t *dim) {
    TRV_EXPECT(trv_dim_fits(0, start) && trv_dim_fits(0, limit) && trv_dim_fits(start, limit) &&
                   trv_dim_fits(limit, *dim) && trv_dim_fits(1, step),
               "axis %d cannot be cut by the start, limit and step %s", axis,
               TRV_SHOW_INTS(&TRV_INTS(start, limit, step)));

    if (start == 0 && step == 1) {
        *dim = limit;
    } else if (trv_dim_is_symbol(start) || trv_dim_is_symbol(limit) || trv_dim_is_symbol(step)) {
        *dim = TRV_DIM_UNKNOWN;
    } else {
        *dim = (int64_t)trv_divide_up(limit - start, step);
    }
    return TRV_OK;
}

static bool cuts_between_blocks(const trv_type *type, const trv_slice_attributes *slice, int axis) {
    int64_t start = slice->starts.values[axis];
    int64_t limit = slice->limits.values[axis];
    int64_t block = trv_dtypes[type->dtype].block_elements;
    bool is_aligned = start >= 0 && limit >= 0 && start % block == 0 && limit % block == 0;
    return slice->steps.values[axis] == 1 && (axis == type->rank - 1 ? is_aligned : axis == 0);
}

trv_status trv_infer_slice(trv_node *node) {
    const trv_slice_attributes *attributes = node->attributes;
    const trv_type *whole = trv_input_type(node, 0);
    trv_type type = *whole;
    TRV_EXPECT(type.storage == TRV_DENSE, "the operand must be dense");
    TRV_TRY(trv_expect_count(&attributes->starts, type.rank, "starts"));
    TRV_TRY(trv_expect_count(&attributes->limits, type.rank, "limits"));
    TRV_TRY(trv_expect_count(&attributes->steps, type.rank, "steps"));

    bool is_quantized = trv_dtype_is(type.dtype, TRV_KIND_QUANTIZED);
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t step = attributes->steps.values[axis];
        TRV_TRY(slice_dim(attributes->starts.values[axis], attributes->limits.values[axis], step,
                          axis, &type.dims[axis]));
        TRV_EXPECT(
            !is_quantized || type.dims[axis] == whole->dims[axis] ||
                cuts_between_blocks(whole, attributes, axis),
            "only a run of whole rows, or of whole blocks in each, can be cut from quantized "
            "blocks");
    }
    node->outputs[0].type = type;
    return TRV_OK;
}

trv_value *trv_slice(trv_builder *builder, trv_value *x, trv_ints starts, trv_ints limits,
                     trv_ints steps) {
    const trv_type *type = trv_value_type(x);
    trv_slice_attributes whole = {trv_ints_repeat(0, type->rank), trv_type_dims(type),
                                  trv_ints_repeat(1, type->rank)};
    trv_slice_attributes attributes = {starts, limits, steps.count == 0 ? whole.steps : steps};

    bool is_whole = x && trv_ints_equal(&starts, &whole.starts) &&
                    trv_ints_equal(&limits, &whole.limits) &&
                    trv_ints_equal(&attributes.steps, &whole.steps);
    return is_whole ? x : TRV_EMIT(builder, TRV_OP_SLICE, &attributes, x);
}

trv_value *trv_slice_axis(trv_builder *builder, trv_value *x, int axis, int64_t start,
                          int64_t limit) {
    const trv_type *type = trv_value_type(x);
    int64_t place = trv_axis_of(axis, type->rank);
    if (place < 0 || place >= type->rank) {
        return trv_builder_fail(builder, "slice(%s): there is no axis %d", TRV_SHOW_TYPE(type),
                                axis);
    }

    trv_ints starts = trv_ints_repeat(0, type->rank);
    trv_ints limits = trv_type_dims(type);
    starts.values[place] = start;
    limits.values[place] = limit;
    return trv_slice(builder, x, starts, limits, TRV_NO_INTS);
}

// That a window of `sizes` fits the first operand, and that the operands from `first` on place it.
static trv_status check_window(const trv_node *node, size_t first, const trv_ints *sizes) {
    const trv_type *type = trv_input_type(node, 0);
    TRV_TRY(trv_expect_count(sizes, type->rank, "the slice's dimensions"));
    TRV_EXPECT(node->input_count - first == (size_t)type->rank, "expected %d starts, found %zu",
               type->rank, node->input_count - first);

    for (int axis = 0; axis < type->rank; axis++) {
        const trv_type *start = trv_input_type(node, first + axis);
        TRV_EXPECT(start->rank == 0 && trv_dtype_is(start->dtype, TRV_KIND_INTEGER),
                   "start %d must be an integer scalar", axis);
        TRV_EXPECT(trv_dim_fits(sizes->values[axis], type->dims[axis]),
                   "a slice of %s does not fit", TRV_SHOW_INTS(sizes));
    }
    return TRV_OK;
}

trv_status trv_infer_dynamic_slice(trv_node *node) {
    const trv_ints *sizes = &((const trv_reshape_attributes *)node->attributes)->dims;
    node->outputs[0].type = trv_type_of(trv_input_type(node, 0)->dtype, *sizes);
    return check_window(node, 1, sizes);
}

trv_status trv_infer_dynamic_update_slice(trv_node *node) {
    trv_ints sizes = trv_type_dims(trv_input_type(node, 1));
    node->outputs[0].type = *trv_input_type(node, 0);
    TRV_EXPECT(trv_input_type(node, 1)->dtype == node->outputs[0].type.dtype,
               "the update must have the operand's element type");
    return check_window(node, 2, &sizes);
}

// `inputs` holds the first `count` operands, and has room for the starts.
static trv_value *emit_with_starts(trv_builder *builder, trv_op op, const void *attributes,
                                   trv_value **inputs, size_t count, trv_value *const *starts) {
    for (int axis = 0; axis < trv_value_type(inputs[0])->rank; axis++) {
        inputs[count++] = starts ? starts[axis] : NULL;
    }
    return trv_emit(builder, op, attributes, inputs, count);
}

trv_value *trv_dynamic_slice(trv_builder *builder, trv_value *x, trv_value *const *starts,
                             trv_ints sizes) {
    trv_value *inputs[1 + TRV_MAX_RANK] = {x};
    return emit_with_starts(builder, TRV_OP_DYNAMIC_SLICE, &(trv_reshape_attributes){sizes}, inputs,
                            1, starts);
}

trv_value *trv_dynamic_update_slice(trv_builder *builder, trv_value *x, trv_value *update,
                                    trv_value *const *starts) {
    trv_value *inputs[2 + TRV_MAX_RANK] = {x, update};
    return emit_with_starts(builder, TRV_OP_DYNAMIC_UPDATE_SLICE, NULL, inputs, 2, starts);
}

trv_status trv_infer_concat(trv_node *node) {
    int64_t axis = ((const trv_axis_attributes *)node->attributes)->axis;
    trv_type type = *trv_input_type(node, 0);
    TRV_TRY(trv_expect_axes(&TRV_INTS(axis), type.rank, "the axis"));

    for (size_t i = 1; i < node->input_count; i++) {
        trv_type part = *trv_input_type(node, i);
        int64_t before = type.dims[axis];
        int64_t added = part.dims[axis];
        part.dims[axis] = before;
        TRV_EXPECT(part.dtype == type.dtype && trv_type_merge_dims(&type, &part),
                   "part %zu must match the others on every axis but %d", i, (int)axis);

        if (trv_dim_is_symbol(before) || trv_dim_is_symbol(added)) {
            type.dims[axis] = TRV_DIM_UNKNOWN;
        } else {
            TRV_EXPECT(TRV_CHECKED_ADD(before, added, &type.dims[axis]), "the result is too large");
        }
    }
    node->outputs[0].type = type;
    return TRV_OK;
}

trv_value *trv_concat(trv_builder *builder, trv_value *const *parts, size_t count, int axis) {
    int rank = parts && count > 0 ? trv_value_type(parts[0])->rank : 0;
    return trv_emit(builder, TRV_OP_CONCAT, &(trv_axis_attributes){trv_axis_of(axis, rank)}, parts,
                    count);
}

static trv_status pad_dim(int64_t low, int64_t high, int64_t interior, int axis, int64_t *dim) {
    if (low == 0 && high == 0 && interior == 0) {
        return TRV_OK;
    }
    if (trv_dim_is_symbol(*dim) || trv_dim_is_symbol(low) || trv_dim_is_symbol(high) ||
        trv_dim_is_symbol(interior)) {
        *dim = TRV_DIM_UNKNOWN;
        return TRV_OK;
    }

    int64_t gaps = 0;
    bool fits = interior >= 0 && TRV_CHECKED_MULTIPLY(TRV_MAX(*dim - 1, 0), interior, &gaps) &&
                TRV_MAX(TRV_MAX(gaps, interior), TRV_MAX(low, high)) <= TRV_LIMIT_ELEMENTS &&
                TRV_MIN(low, high) >= -TRV_LIMIT_ELEMENTS && low + *dim + gaps + high >= 0;
    TRV_EXPECT(fits, "axis %d cannot take the low, high and interior padding %s", axis,
               TRV_SHOW_INTS(&TRV_INTS(low, high, interior)));
    *dim += low + gaps + high;
    return TRV_OK;
}

trv_status trv_infer_pad(trv_node *node) {
    const trv_pad_attributes *attributes = node->attributes;
    trv_type type = *trv_input_type(node, 0);
    TRV_TRY(trv_expect_type(trv_input_type(node, 1), &TRV_SCALAR(type.dtype), "the fill"));
    TRV_TRY(trv_expect_count(&attributes->low, type.rank, "low"));
    TRV_TRY(trv_expect_count(&attributes->high, type.rank, "high"));
    TRV_TRY(trv_expect_count(&attributes->interior, type.rank, "interior"));

    for (int axis = 0; axis < type.rank; axis++) {
        TRV_TRY(pad_dim(attributes->low.values[axis], attributes->high.values[axis],
                        attributes->interior.values[axis], axis, &type.dims[axis]));
    }
    node->outputs[0].type = type;
    return TRV_OK;
}

trv_value *trv_pad(trv_builder *builder, trv_value *x, trv_value *fill, trv_ints low, trv_ints high,
                   trv_ints interior) {
    trv_pad_attributes attributes = {
        low, high, interior.count == 0 ? trv_ints_repeat(0, trv_value_type(x)->rank) : interior};
    return TRV_EMIT(builder, TRV_OP_PAD, &attributes, x, fill);
}
