// Sorting, top-k and argmax.
#include <trivet/control.h>
#include <trivet/elementwise.h>
#include <trivet/sorting.h>

#include "ir/ops/regions.h"
#include "ir/shape.h"

TRV_SCHEMA(sort, TRV_FIELD(sort, axis, INT), TRV_FIELD(sort, key_count, INT),
           TRV_FIELD(sort, descending, BOOL));
TRV_SCHEMA(argmax, TRV_FIELD(argmax, axis, INT), TRV_FIELD(argmax, least, BOOL),
           TRV_FIELD(argmax, dtype, DTYPE));

// Flipping a negative float's other bits reverses the order of its magnitudes.
trv_value *trv_total_order_key(trv_builder *builder, trv_value *x) {
    trv_dtype dtype = trv_value_type(x)->dtype;
    if (!trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return x;
    }
    int64_t width = 8 * (int64_t)trv_dtype_size(dtype);
    trv_dtype integer = width == 16 ? TRV_I16 : width == 32 ? TRV_I32 : TRV_I64;

    trv_value *bits = trv_bitcast(builder, x, integer);
    trv_value *sign =
        trv_shift_right_arithmetic(builder, bits, trv_integer(builder, integer, width - 1));
    return trv_xor(builder, bits,
                   trv_shift_right_logical(builder, sign, trv_integer(builder, integer, 1)));
}

// Places are kept in 32 bits.
static trv_status check_axis(const trv_type *type, int64_t axis) {
    TRV_TRY(trv_expect_axes(&TRV_INTS(axis), type->rank, "the axis"));
    TRV_EXPECT(trv_dim_fits(type->dims[axis], INT32_MAX),
               "expected at most %d elements along the axis, found %lld", INT32_MAX,
               (long long)type->dims[axis]);
    return TRV_OK;
}

static trv_status infer_sorted(trv_node *node, int64_t axis) {
    TRV_EXPECT(node->output_count == node->input_count, "expected a result for each input");
    trv_type shape;
    TRV_TRY(trv_expect_same_dims(node->inputs, node->input_count, &shape));
    TRV_TRY(check_axis(&shape, axis));

    for (size_t i = 0; i < node->input_count; i++) {
        node->outputs[i].type = trv_type_with_dtype(&shape, trv_input_type(node, i)->dtype);
    }
    return TRV_OK;
}

trv_status trv_infer_sort(trv_node *node) {
    const trv_sort_attributes *sort = node->attributes;
    TRV_EXPECT(sort->key_count >= 1 && (size_t)sort->key_count <= node->input_count,
               "expected 1 to %zu keys, found %lld", node->input_count, (long long)sort->key_count);
    return infer_sorted(node, sort->axis);
}

trv_status trv_infer_sort_with(trv_node *node) {
    TRV_EXPECT(node->region_count == 1, "expected 1 region, found %zu", node->region_count);
    TRV_TRY(trv_expect_region(&node->regions[0], 2 * node->input_count, 1, "the comparator"));

    const trv_function *body = node->regions[0].function;
    TRV_EXPECT(!body->has_effect, "the comparator must have no effect");
    for (size_t i = 0; i < 2 * node->input_count; i++) {
        TRV_TRY(trv_expect_type(&body->inputs[i]->type,
                                &TRV_SCALAR(trv_input_type(node, i / 2)->dtype),
                                "the comparator's argument"));
    }
    TRV_TRY(
        trv_expect_type(&body->outputs[0]->type, &TRV_SCALAR(TRV_BOOL), "the comparator's result"));
    return infer_sorted(node, ((const trv_axis_attributes *)node->attributes)->axis);
}

static int64_t axis_in(trv_value *const *inputs, size_t count, int axis) {
    return inputs && count > 0 ? trv_axis_of(axis, trv_value_type(inputs[0])->rank) : axis;
}

void trv_sort(trv_builder *builder, trv_value *const *inputs, size_t count, size_t key_count,
              int axis, bool descending, trv_value **out_outputs) {
    trv_sort_attributes attributes = {axis_in(inputs, count, axis), (int64_t)key_count, descending};
    trv_operation operation = {TRV_OP_SORT, &attributes, inputs, count};
    trv_emit_operation(builder, &operation, out_outputs, count);
}

void trv_sort_with(trv_builder *builder, trv_builder *region, trv_value *const *inputs,
                   size_t count, int axis, trv_value **out_outputs) {
    trv_axis_attributes attributes = {axis_in(inputs, count, axis)};
    trv_operation operation = {TRV_OP_SORT_WITH, &attributes, inputs, count, &region, 1};
    trv_emit_operation(builder, &operation, out_outputs, count);
}

void trv_decompose_sort(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs) {
    const trv_sort_attributes *sort = operation->attributes;
    trv_builder *region = trv_region(builder);
    trv_value *before = trv_integer(region, TRV_BOOL, 0);
    trv_value *tied = trv_integer(region, TRV_BOOL, 1);

    for (size_t i = 0; i < operation->input_count; i++) {
        trv_type scalar = TRV_SCALAR(trv_value_type(operation->inputs[i])->dtype);
        trv_value *a = trv_total_order_key(region, trv_input(region, NULL, scalar));
        trv_value *b = trv_total_order_key(region, trv_input(region, NULL, scalar));
        if (i < (size_t)sort->key_count) {
            trv_value *wins = sort->descending ? trv_greater(region, a, b) : trv_less(region, a, b);
            before = trv_or(region, before, trv_and(region, tied, wins));
            tied = trv_and(region, tied, trv_equal(region, a, b));
        }
    }
    trv_output(region, NULL, before);
    trv_sort_with(builder, region, operation->inputs, operation->input_count, (int)sort->axis,
                  out_outputs);
}

trv_status trv_infer_top_k(trv_node *node) {
    int64_t k = ((const trv_dim_attributes *)node->attributes)->dim;
    trv_type type = *trv_input_type(node, 0);
    TRV_TRY(check_axis(&type, type.rank - 1));
    TRV_EXPECT(trv_dim_fits(0, k) && trv_dim_fits(k, type.dims[type.rank - 1]),
               "k is %lld, which the last axis does not hold", (long long)k);

    type.dims[type.rank - 1] = k;
    node->outputs[0].type = type;
    node->outputs[1].type = trv_type_with_dtype(&type, TRV_I32);
    return TRV_OK;
}

void trv_top_k(trv_builder *builder, trv_value *x, int64_t k, trv_value **out_values,
               trv_value **out_indices) {
    trv_value *outputs[2];
    trv_operation operation = {TRV_OP_TOP_K, &(trv_dim_attributes){k}, &x, 1};
    trv_emit_operation(builder, &operation, outputs, 2);
    if (out_values) {
        *out_values = outputs[0];
    }
    if (out_indices) {
        *out_indices = outputs[1];
    }
}

void trv_decompose_top_k(trv_builder *builder, const trv_operation *operation,
                         trv_value **out_outputs) {
    int64_t k = ((const trv_dim_attributes *)operation->attributes)->dim;
    trv_value *x = operation->inputs[0];
    trv_value *places = trv_iota(builder, trv_type_with_dtype(trv_value_type(x), TRV_I32), -1);

    trv_sort(builder, (trv_value *[]){x, places}, 2, 1, -1, true, out_outputs);
    out_outputs[0] = trv_slice_axis(builder, out_outputs[0], -1, 0, k);
    out_outputs[1] = trv_slice_axis(builder, out_outputs[1], -1, 0, k);
}

trv_status trv_infer_argmax(trv_node *node) {
    const trv_argmax_attributes *argmax = node->attributes;
    const trv_type *input = trv_input_type(node, 0);
    TRV_TRY(trv_expect_axes(&TRV_INTS(argmax->axis), input->rank, "the axis"));
    TRV_EXPECT(input->dims[argmax->axis] != 0, "the axis is empty");
    TRV_EXPECT(trv_dtype_is(argmax->dtype, TRV_KIND_INTEGER), "the result must be an integer");

    trv_ints dims = trv_dims_without(input, &TRV_INTS(argmax->axis));
    node->outputs[0].type = trv_type_of(argmax->dtype, dims);
    return TRV_OK;
}

trv_value *trv_argmax(trv_builder *builder, trv_value *x, int axis, trv_dtype dtype) {
    trv_argmax_attributes attributes = {axis_in(&x, 1, axis), false, dtype};
    return TRV_EMIT(builder, TRV_OP_ARGMAX, &attributes, x);
}

trv_value *trv_argmin(trv_builder *builder, trv_value *x, int axis, trv_dtype dtype) {
    trv_argmax_attributes attributes = {axis_in(&x, 1, axis), true, dtype};
    return TRV_EMIT(builder, TRV_OP_ARGMAX, &attributes, x);
}

// The least place at which an element is the extreme one. If any is NaN, so is the extreme.
void trv_decompose_argmax(trv_builder *builder, const trv_operation *operation,
                          trv_value **out_outputs) {
    const trv_argmax_attributes *argmax = operation->attributes;
    trv_value *x = operation->inputs[0];
    trv_ints axes = TRV_INTS(argmax->axis);

    trv_value *extreme =
        trv_reduce(builder, argmax->least ? TRV_REDUCE_MIN : TRV_REDUCE_MAX, x, axes, true);
    trv_value *found =
        trv_or(builder, trv_equal(builder, x, extreme), trv_not_equal(builder, x, x));
    trv_value *places =
        trv_iota(builder, trv_type_with_dtype(trv_value_type(x), TRV_I64), (int)argmax->axis);
    places = trv_select(builder, found, places, trv_integer(builder, TRV_I64, INT64_MAX));
    out_outputs[0] = trv_convert(builder, trv_reduce(builder, TRV_REDUCE_MIN, places, axes, false),
                                 argmax->dtype);
}
