// Reductions by a region, and over sliding windows.
#include <trivet/elementwise.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

TRV_SCHEMA(window, TRV_FIELD(window, combiner, OP), TRV_FIELD(window, window.sizes, DIMS),
           TRV_FIELD(window, window.strides, DIMS), TRV_FIELD(window, window.padding_low, DIMS),
           TRV_FIELD(window, window.padding_high, DIMS),
           TRV_FIELD(window, window.input_dilation, DIMS),
           TRV_FIELD(window, window.window_dilation, DIMS));

// Checks the inputs against their initial values, and gives their common dimensions.
static trv_status check_operands(const trv_node *node, trv_type *out_shape) {
    size_t count = node->output_count;
    TRV_EXPECT(node->input_count == 2 * count, "expected an input and an initial value per result");
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_expect_type(trv_input_type(node, count + i),
                                &TRV_SCALAR(trv_input_type(node, i)->dtype), "the initial value"));
    }
    return trv_expect_same_dims(node->inputs, count, out_shape);
}

static void set_outputs(trv_node *node, trv_ints dims) {
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i].type = trv_type_of(trv_input_type(node, i)->dtype, dims);
    }
}

trv_status trv_infer_reduce_with(trv_node *node) {
    const trv_ints *axes = &((const trv_axes_attributes *)node->attributes)->axes;
    trv_type shape;
    TRV_TRY(check_operands(node, &shape));
    TRV_TRY(trv_expect_combining_region(node));
    TRV_TRY(trv_expect_axes(axes, shape.rank, "the axes"));

    set_outputs(node, trv_dims_without(&shape, axes));
    return TRV_OK;
}

// (count - 1) * step + 1, or 0 for no elements. False if that overflows.
static bool dilate(int64_t count, int64_t step, int64_t *out_extent) {
    *out_extent = 0;
    return count == 0 || (TRV_CHECKED_MULTIPLY(count - 1, step, out_extent) &&
                          TRV_CHECKED_ADD(*out_extent, 1, out_extent));
}

static trv_status count_windows(const trv_window *window, int axis, int64_t *dim) {
    int64_t size = window->sizes.values[axis];
    int64_t stride = window->strides.values[axis];
    int64_t low = window->padding_low.values[axis];
    int64_t high = window->padding_high.values[axis];
    int64_t input_step = window->input_dilation.values[axis];
    int64_t window_step = window->window_dilation.values[axis];
    if (size == 1 && stride == 1 && low == 0 && high == 0 && input_step == 1 && window_step == 1) {
        return TRV_OK;
    }

    const int64_t numbers[] = {*dim, size, stride, low, high, input_step, window_step};
    for (size_t i = 0; i < TRV_COUNT_OF(numbers); i++) {
        if (trv_dim_is_symbol(numbers[i])) {
            *dim = TRV_DIM_UNKNOWN;
            return TRV_OK;
        }
        TRV_EXPECT(numbers[i] >= -TRV_LIMIT_ELEMENTS && numbers[i] <= TRV_LIMIT_ELEMENTS,
                   "the window is too large along axis %d", axis);
    }
    TRV_EXPECT(size > 0 && stride > 0 && input_step > 0 && window_step > 0,
               "the window's size, stride and dilations along axis %d must be positive", axis);

    int64_t padded = 0;
    int64_t reach = 0;
    TRV_EXPECT(dilate(*dim, input_step, &padded) && dilate(size, window_step, &reach) &&
                   TRV_CHECKED_ADD(padded, low + high, &padded),
               "the window is too large along axis %d", axis);
    *dim = padded < reach ? 0 : (padded - reach) / stride + 1;
    return TRV_OK;
}

static trv_status infer_windows(trv_node *node) {
    const trv_window *window = &((const trv_window_attributes *)node->attributes)->window;
    trv_type shape;
    TRV_TRY(check_operands(node, &shape));
    TRV_TRY(trv_expect_count(&window->sizes, shape.rank, "the window's sizes"));
    TRV_TRY(trv_expect_count(&window->strides, shape.rank, "the strides"));
    TRV_TRY(trv_expect_count(&window->padding_low, shape.rank, "the low padding"));
    TRV_TRY(trv_expect_count(&window->padding_high, shape.rank, "the high padding"));
    TRV_TRY(trv_expect_count(&window->input_dilation, shape.rank, "the input's dilation"));
    TRV_TRY(trv_expect_count(&window->window_dilation, shape.rank, "the window's dilation"));

    for (int axis = 0; axis < shape.rank; axis++) {
        TRV_TRY(count_windows(window, axis, &shape.dims[axis]));
    }
    set_outputs(node, trv_type_dims(&shape));
    return TRV_OK;
}

trv_status trv_infer_reduce_window(trv_node *node) {
    const trv_window_attributes *attributes = node->attributes;
    TRV_TRY(trv_expect_combiner(attributes->combiner, trv_input_type(node, 0)));
    return infer_windows(node);
}

trv_status trv_infer_reduce_window_with(trv_node *node) {
    TRV_TRY(infer_windows(node));
    return trv_expect_combining_region(node);
}

// The plain reduction that a region and its initial value amount to, or NULL if there is none.
static trv_value *try_plain_reduce(trv_builder *builder, const trv_builder *region, trv_value *x,
                                   trv_value *initial, trv_ints axes) {
    trv_reduce_attributes attributes = {.axes = axes};
    const trv_type scalar = TRV_SCALAR(trv_value_type(x)->dtype);
    if (!trv_type_equal(trv_value_type(initial), &scalar) ||
        !trv_region_is_combiner(region, scalar.dtype, &attributes.combiner) ||
        !trv_op_is_reduction(attributes.combiner)) {
        return NULL;
    }

    trv_value *reduced = TRV_EMIT(builder, TRV_OP_REDUCE, &attributes, x);
    if (trv_is_identity(attributes.combiner, initial)) {
        return reduced;
    }
    initial = trv_broadcast_to(builder, initial, trv_type_dims(trv_value_type(reduced)));
    return TRV_EMIT(builder, attributes.combiner, NULL, initial, reduced);
}

void trv_reduce_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                     trv_value *const *initial, size_t count, trv_ints axes,
                     trv_value **out_outputs) {
    trv_value **operands = trv_join_operands(builder, inputs, NULL, initial, count);
    trv_axes_attributes attributes = {
        trv_axes_of(axes, operands ? trv_value_type(inputs[0])->rank : 0)};

    if (operands && count == 1 && out_outputs) {
        *out_outputs = try_plain_reduce(builder, region, inputs[0], initial[0], attributes.axes);
        if (*out_outputs) {
            return;
        }
    }
    trv_operation operation = {TRV_OP_REDUCE_WITH, &attributes, operands, 2 * count, &region, 1};
    trv_emit_operation(builder, &operation, out_outputs, count);
}

static void fill_if_empty(trv_ints *list, int64_t value, int rank) {
    if (list->count == 0) {
        *list = trv_ints_repeat(value, rank);
    }
}

static trv_window_attributes complete(trv_op combiner, trv_window window, const trv_value *x) {
    int rank = trv_value_type(x)->rank;
    fill_if_empty(&window.strides, 1, rank);
    fill_if_empty(&window.padding_low, 0, rank);
    fill_if_empty(&window.padding_high, 0, rank);
    fill_if_empty(&window.input_dilation, 1, rank);
    fill_if_empty(&window.window_dilation, 1, rank);
    return (trv_window_attributes){combiner, window};
}

static trv_value *identity_of(trv_builder *builder, trv_op combiner, const trv_type *type) {
    trv_tensor *tensor = NULL;
    if (trv_builder_failed(builder) ||
        trv_builder_check(builder, trv_expect_combiner(combiner, type)) ||
        trv_builder_check(
            builder, trv_tensor_allocate(builder->runtime, &TRV_SCALAR(type->dtype), &tensor))) {
        return NULL;
    }
    trv_write_identity(combiner, type->dtype, tensor->data);
    trv_value *identity = trv_constant(builder, tensor);
    trv_tensor_release(tensor);
    return identity;
}

trv_value *trv_reduce_window(trv_builder *builder, trv_reduction reduction, trv_value *x,
                             trv_window window) {
    trv_op combiner = trv_combiner_of_reduction(builder, reduction);
    trv_window_attributes attributes = complete(combiner, window, x);
    trv_value *initial = identity_of(builder, combiner, trv_value_type(x));
    return TRV_EMIT(builder, TRV_OP_REDUCE_WINDOW, &attributes, x, initial);
}

void trv_reduce_window_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                            trv_value *const *initial, size_t count, trv_window window,
                            trv_value **out_outputs) {
    trv_value **operands = trv_join_operands(builder, inputs, NULL, initial, count);
    trv_window_attributes attributes =
        complete(TRV_COMBINER_REPLACE, window, operands ? inputs[0] : NULL);
    trv_operation operation = {
        TRV_OP_REDUCE_WINDOW_WITH, &attributes, operands, 2 * count, &region, 1};

    if (operands && count == 1 &&
        trv_region_is_combiner(region, trv_value_type(inputs[0])->dtype, &attributes.combiner)) {
        operation.op = TRV_OP_REDUCE_WINDOW;
        operation.region_count = 0;
    }
    trv_emit_operation(builder, &operation, out_outputs, count);
}

// dim + offset, but at least `least`.
static int64_t shift_dim(trv_builder *builder, int64_t dim, int64_t offset, int64_t least) {
    if (!trv_dim_is_symbol(dim)) {
        return TRV_MAX(dim + offset, least);
    }
    trv_value *shifted =
        trv_add(builder, trv_dim_to_value(builder, dim), trv_integer(builder, TRV_I64, offset));
    return trv_value_to_dim(builder,
                            trv_max(builder, shifted, trv_integer(builder, TRV_I64, least)));
}

// A window as long as the axis, with all but one element of it padded on one side.
trv_value *trv_cumulative(trv_builder *builder, trv_reduction reduction, trv_value *x, int axis,
                          bool reverse) {
    const trv_type *type = trv_value_type(x);
    trv_ints axes = trv_axes_of(TRV_INTS(axis), type->rank);
    if (trv_builder_failed(builder) ||
        trv_builder_check(builder, trv_expect_axes(&axes, type->rank, "cumulative: the axis"))) {
        return NULL;
    }
    int64_t along = axes.values[0];

    trv_window window = {.sizes = trv_ints_repeat(1, type->rank)};
    trv_ints *padding = reverse ? &window.padding_high : &window.padding_low;
    *padding = trv_ints_repeat(0, type->rank);
    padding->values[along] = shift_dim(builder, type->dims[along], -1, 0);
    window.sizes.values[along] = shift_dim(builder, type->dims[along], 0, 1);
    return trv_reshape(builder, trv_reduce_window(builder, reduction, x, window),
                       trv_type_dims(type));
}
