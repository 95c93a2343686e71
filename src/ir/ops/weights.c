// The composites that read a matrix of weights, in whatever type it is stored.
#include <trivet/elementwise.h>
#include <trivet/layers.h>

#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

static trv_status expect_weights(const trv_type *type, const char *what) {
    TRV_TRY(trv_expect_kind(type, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED, what));
    TRV_EXPECT(type->rank == 2 && type->dtype != TRV_F64,
               "%s must be a matrix of f32, f16, bf16 or quantized blocks", what);
    return TRV_OK;
}

trv_status trv_infer_linear(trv_node *node) {
    trv_type type = *trv_input_type(node, 0);
    const trv_type *weight = trv_input_type(node, 1);
    TRV_TRY(expect_weights(weight, "the weight"));
    TRV_EXPECT(type.dtype == TRV_F32 && type.storage == TRV_DENSE && type.rank > 0,
               "the input must be f32, with at least one axis");
    TRV_EXPECT(trv_dims_agree(type.dims[type.rank - 1], weight->dims[1]),
               "the last dimensions must be equal");

    type.dims[type.rank - 1] = weight->dims[0];
    node->outputs[0].type = type;
    return TRV_OK;
}

void trv_decompose_linear(trv_builder *builder, const trv_operation *operation,
                          trv_value **out_outputs) {
    trv_value *weight = trv_convert(builder, operation->inputs[1], TRV_F32);
    trv_dot_axes axes = {.a_contracted = TRV_INTS(-1), .b_contracted = TRV_INTS(1)};
    out_outputs[0] = trv_dot(builder, operation->inputs[0], weight, axes, TRV_F32);
}

trv_value *trv_linear(trv_builder *builder, trv_value *x, trv_value *weight, trv_value *bias) {
    size_t scope = trv_scope_begin(builder);
    trv_dot_axes axes = {.a_contracted = TRV_INTS(-1), .b_contracted = TRV_INTS(1)};
    bool has_sparse =
        trv_value_type(x)->storage == TRV_SPARSE || trv_value_type(weight)->storage == TRV_SPARSE;
    trv_value *product = has_sparse ? trv_dot(builder, x, weight, axes, TRV_F32)
                                    : TRV_EMIT(builder, TRV_OP_LINEAR, NULL, x, weight);
    trv_value *sum =
        bias ? trv_add(builder, product, trv_convert(builder, bias, TRV_F32)) : product;
    return trv_scope_end(builder, scope, sum);
}

trv_status trv_infer_embedding(trv_node *node) {
    const trv_type *table = trv_input_type(node, 0);
    const trv_type *ids = trv_input_type(node, 1);
    TRV_TRY(expect_weights(table, "the table"));
    TRV_TRY(trv_expect_kind(ids, TRV_KIND_INTEGER, "the ids"));
    TRV_EXPECT(table->dims[0] != 0, "the table has no rows");
    TRV_EXPECT(ids->rank < TRV_MAX_RANK, "the result would have more than %d axes", TRV_MAX_RANK);

    trv_ints dims = trv_type_dims(ids);
    trv_ints_push(&dims, table->dims[1]);
    node->outputs[0].type = trv_type_of(TRV_F32, dims);
    return TRV_OK;
}

void trv_decompose_embedding(trv_builder *builder, const trv_operation *operation,
                             trv_value **out_outputs) {
    trv_value *table = operation->inputs[0];
    if (trv_dtype_is(table->type.dtype, TRV_KIND_QUANTIZED)) {
        table = trv_convert(builder, table, TRV_F32);
    }
    out_outputs[0] =
        trv_convert(builder, trv_take(builder, table, operation->inputs[1], 0), TRV_F32);
}

trv_value *trv_embedding(trv_builder *builder, trv_value *table, trv_value *ids) {
    return TRV_EMIT(builder, TRV_OP_EMBEDDING, NULL, table, ids);
}
