// Reductions by one of the associative elementwise ops.
#include <trivet/elementwise.h>

#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/ops/combiners.h"
#include "ir/shape.h"

TRV_SCHEMA(reduce, TRV_FIELD(reduce, combiner, OP), TRV_FIELD(reduce, axes, INTS));

trv_status trv_infer_reduce(trv_node *node) {
    const trv_reduce_attributes *attributes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    TRV_TRY(trv_expect_reduction(attributes->combiner, operand));
    TRV_TRY(trv_expect_axes(&attributes->axes, operand->rank, "axes"));

    node->outputs[0].type =
        trv_type_of(operand->dtype, trv_dims_without(operand, &attributes->axes));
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
