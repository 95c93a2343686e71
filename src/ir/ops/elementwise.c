// Elementwise ops and changes of type. A node's operands have equal dimensions: the op functions
// put in the broadcasts that NumPy would imply.
#include <trivet/elementwise.h>

#include "ir/broadcasting.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(dtype, TRV_FIELD(dtype, dtype, DTYPE));

typedef struct signature {
    trv_kind kinds;
    bool gives_bool;
} signature;

#define GIVES_SAME false
#define GIVES_BOOL true

static const signature signatures[TRV_ELEMENTWISE_COUNT] = {
#define X(id, name, operands, kinds, result) {TRV_KIND_##kinds, GIVES_##result},
    TRV_ELEMENTWISE_OPS(X)
#undef X
};

bool trv_elementwise_takes(trv_op op, trv_dtype dtype) {
    return trv_op_is_elementwise(op) && trv_dtype_is(dtype, signatures[op].kinds);
}

static bool meet_dims(trv_type *type, const trv_type *other) {
    for (int axis = 0; axis < type->rank && type->rank == other->rank; axis++) {
        if (!trv_dims_agree(type->dims[axis], other->dims[axis])) {
            return false;
        }
        type->dims[axis] = trv_dim_meet(type->dims[axis], other->dims[axis]);
    }
    return type->rank == other->rank;
}

trv_status trv_infer_elementwise(trv_node *node) {
    trv_type type = *trv_input_type(node, node->input_count - 1);
    TRV_TRY(trv_expect_kind(&type, signatures[node->op].kinds, "the operands"));

    for (size_t i = 0; i + 1 < node->input_count; i++) {
        const trv_type *operand = trv_input_type(node, i);
        if (node->op == TRV_OP_SELECT && i == 0) {
            TRV_TRY(trv_expect_kind(operand, TRV_KIND_BOOL, "the condition"));
        } else {
            TRV_EXPECT(operand->dtype == type.dtype, "the operands must have one element type");
        }
        TRV_EXPECT(meet_dims(&type, operand), "the operands' dimensions do not match");
    }

    type.dtype = signatures[node->op].gives_bool ? TRV_BOOL : type.dtype;
    node->outputs[0].type = type;
    return TRV_OK;
}

trv_value *trv_emit_elementwise(trv_builder *builder, trv_op op, trv_value *const *inputs) {
    size_t count = trv_ops[op].most_inputs;
    trv_ints dims = {0};
    bool fit = true;
    for (size_t i = 0; i < count; i++) {
        trv_ints own = trv_type_dims(trv_value_type(inputs[i]));
        fit = fit && inputs[i] && trv_broadcast_dims(&dims, &own);
    }

    // Operands that do not fit go on as they are, for the shape rule to report.
    size_t scope = trv_scope_begin(builder);
    trv_value *operands[3];
    for (size_t i = 0; i < count; i++) {
        operands[i] = fit ? trv_stretch(builder, inputs[i], dims) : inputs[i];
    }
    return trv_scope_end(builder, scope, trv_emit(builder, op, NULL, operands, count));
}

#define PARAMETERS_1 trv_value *x
#define PARAMETERS_2 trv_value *a, trv_value *b
#define PARAMETERS_3 trv_value *condition, trv_value *if_true, trv_value *if_false
#define OPERANDS_1 x
#define OPERANDS_2 a, b
#define OPERANDS_3 condition, if_true, if_false

#define X(id, name, operands, kinds, result)                                                     \
    trv_value *trv_##name(trv_builder *builder, PARAMETERS_##operands) {                         \
        return trv_emit_elementwise(builder, TRV_OP_##id, (trv_value *[]){OPERANDS_##operands}); \
    }
TRV_ELEMENTWISE_OPS(X)
#undef X

trv_status trv_infer_convert(trv_node *node) {
    const trv_type *from = trv_input_type(node, 0);
    trv_type to =
        trv_type_with_dtype(from, ((const trv_dtype_attributes *)node->attributes)->dtype);
    TRV_EXPECT(from->storage == TRV_DENSE, "the operand must be dense");

    if (trv_dtype_is(from->dtype, TRV_KIND_QUANTIZED) ||
        trv_dtype_is(to.dtype, TRV_KIND_QUANTIZED)) {
        TRV_TRY(trv_expect_kind(from, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED, "the operand"));
        TRV_TRY(trv_expect_kind(&to, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED, "the result"));
    }
    node->outputs[0].type = to;
    return TRV_OK;
}

trv_value *trv_convert(trv_builder *builder, trv_value *x, trv_dtype dtype) {
    return x && x->type.dtype == dtype
               ? x
               : TRV_EMIT(builder, TRV_OP_CONVERT, &(trv_dtype_attributes){dtype}, x);
}

trv_status trv_infer_bitcast(trv_node *node) {
    const trv_type *from = trv_input_type(node, 0);
    trv_type to =
        trv_type_with_dtype(from, ((const trv_dtype_attributes *)node->attributes)->dtype);
    TRV_TRY(trv_expect_kind(from, TRV_KIND_NUMBER, "the operand"));
    TRV_TRY(trv_expect_kind(&to, TRV_KIND_NUMBER, "the result"));

    int64_t from_size = (int64_t)trv_dtype_size(from->dtype);
    int64_t to_size = (int64_t)trv_dtype_size(to.dtype);
    if (to_size < from_size) {
        TRV_EXPECT(to.rank < TRV_MAX_RANK, "the result would have more than %d axes", TRV_MAX_RANK);
        to.dims[to.rank++] = from_size / to_size;
    } else if (to_size > from_size) {
        TRV_EXPECT(to.rank > 0 && trv_dims_agree(to.dims[to.rank - 1], to_size / from_size),
                   "the last dimension must be %d to make %s", (int)(to_size / from_size),
                   trv_dtype_name(to.dtype));
        to.rank--;
    }
    node->outputs[0].type = to;
    return TRV_OK;
}

trv_value *trv_bitcast(trv_builder *builder, trv_value *x, trv_dtype dtype) {
    return x && x->type.dtype == dtype
               ? x
               : TRV_EMIT(builder, TRV_OP_BITCAST, &(trv_dtype_attributes){dtype}, x);
}
