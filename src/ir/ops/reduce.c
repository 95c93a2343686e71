// Reductions by one of the associative elementwise ops.
#include <trivet/elementwise.h>

#include <math.h>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(reduce, TRV_FIELD(reduce, combiner, OP), TRV_FIELD(reduce, axes, INTS));

static const trv_op combiners[] = {
    [TRV_REDUCE_SUM] = TRV_OP_ADD, [TRV_REDUCE_PRODUCT] = TRV_OP_MUL, [TRV_REDUCE_MAX] = TRV_OP_MAX,
    [TRV_REDUCE_MIN] = TRV_OP_MIN, [TRV_REDUCE_AND] = TRV_OP_AND,     [TRV_REDUCE_OR] = TRV_OP_OR,
    [TRV_REDUCE_XOR] = TRV_OP_XOR,
};

trv_op trv_combiner_of_reduction(trv_builder *builder, trv_reduction reduction) {
    if ((size_t)reduction >= TRV_COUNT_OF(combiners)) {
        trv_builder_fail(builder, "%d is not a reduction", (int)reduction);
        return TRV_OP_ADD;
    }
    return combiners[reduction];
}

bool trv_op_is_combiner(trv_op op) {
    for (size_t i = 0; i < TRV_COUNT_OF(combiners); i++) {
        if (combiners[i] == op) {
            return true;
        }
    }
    return false;
}

void trv_write_identity(trv_op combiner, trv_dtype dtype, void *out_element) {
    if (combiner == TRV_OP_MIN) {
        trv_element_set_f64(dtype, out_element, 0, INFINITY);
    } else if (combiner == TRV_OP_MAX && dtype != TRV_BOOL) {
        trv_element_set_f64(dtype, out_element, 0, -INFINITY);
    } else {
        int64_t identity = combiner == TRV_OP_AND ? -1 : combiner == TRV_OP_MUL;
        trv_element_set_i64(dtype, out_element, 0, identity);
    }
}

trv_status trv_infer_reduce(trv_node *node) {
    const trv_reduce_attributes *attributes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    TRV_EXPECT(trv_op_is_combiner(attributes->combiner), "this is not a reduction");
    TRV_EXPECT(trv_elementwise_takes(attributes->combiner, operand->dtype), "%s does not take %s",
               trv_ops[attributes->combiner].name, trv_dtype_name(operand->dtype));
    TRV_TRY(trv_expect_axes(&attributes->axes, operand->rank, "axes"));

    trv_ints kept = trv_other_axes(operand->rank, &attributes->axes, NULL);
    for (int i = 0; i < kept.count; i++) {
        kept.values[i] = operand->dims[kept.values[i]];
    }
    node->outputs[0].type = trv_type_of(operand->dtype, kept);
    return TRV_OK;
}

trv_value *trv_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x, trv_ints axes,
                      bool keep) {
    trv_reduce_attributes attributes = {trv_combiner_of_reduction(builder, reduction),
                                        trv_axes_of(axes, trv_value_type(x)->rank)};
    size_t scope = trv_scope_begin(builder);
    trv_value *result = TRV_EMIT(builder, TRV_OP_REDUCE, &attributes, x);
    if (!result || !keep) {
        return result;
    }

    trv_ints dims = trv_type_dims(&x->type);
    for (int i = 0; i < axes.count; i++) {
        dims.values[attributes.axes.values[i]] = 1;
    }
    return trv_scope_end(builder, scope, trv_reshape(builder, result, dims));
}

// The number of elements that each result of a reduction covers, as a scalar.
static trv_value *count_along(trv_builder *builder, const trv_type *type, const trv_ints *axes,
                              trv_dtype dtype) {
    int64_t numbers = 1;
    trv_value *symbols = NULL;
    for (int i = 0; i < axes->count; i++) {
        int64_t dim = type->dims[trv_axis_of(axes->values[i], type->rank)];
        if (trv_dim_is_symbol(dim)) {
            trv_value *size = trv_dim_to_value(builder, dim);
            symbols = symbols ? trv_mul(builder, symbols, size) : size;
        } else {
            numbers *= dim;
        }
    }

    if (!symbols) {
        return trv_integer(builder, dtype, numbers);
    }
    return trv_convert(builder, trv_mul(builder, symbols, trv_integer(builder, TRV_I64, numbers)),
                       dtype);
}

trv_value *trv_mean(trv_builder *builder, trv_value *x, trv_ints axes, bool keep) {
    const trv_type *type = trv_value_type(x);
    trv_dtype wide = trv_dtype_computed(type->dtype);
    size_t scope = trv_scope_begin(builder);
    trv_value *sum = trv_reduce(builder, TRV_REDUCE_SUM, trv_convert(builder, x, wide), axes, keep);
    if (!sum) {
        return NULL;
    }

    trv_value *mean = trv_div(builder, sum, count_along(builder, type, &axes, wide));
    return trv_scope_end(builder, scope, trv_convert(builder, mean, type->dtype));
}
