// The norms, softmax and the activations.
//
// Their nodes are f32. The op functions run f16 and bf16 through the same nodes, rounding once at
// the end, and f64 through the decompositions.
#include <trivet/elementwise.h>
#include <trivet/layers.h>

#include <math.h>

#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(norm, TRV_FIELD(norm, epsilon, FLOAT));

static trv_value *emit_layer(trv_builder *builder, trv_op op, const void *attributes,
                             trv_value **inputs, size_t count) {
    trv_dtype dtype = trv_value_type(inputs[0])->dtype;
    if (!trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return trv_emit(builder, op, attributes, inputs, count);
    }

    size_t scope = trv_scope_begin(builder);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = trv_convert(builder, inputs[i], trv_dtype_computed(dtype));
    }
    trv_value *result = NULL;
    if (dtype == TRV_F64) {
        trv_ops[op].decompose(builder, &(trv_operation){op, attributes, inputs, count}, &result);
    } else {
        result = trv_emit(builder, op, attributes, inputs, count);
    }
    return trv_scope_end(builder, scope, trv_convert(builder, result, dtype));
}

static trv_status infer_activation(trv_node *node) {
    node->outputs[0].type = *trv_input_type(node, 0);
    TRV_TRY(trv_expect_kind(&node->outputs[0].type, TRV_KIND_FLOAT, "the operand"));
    TRV_EXPECT(node->outputs[0].type.dtype == TRV_F32, "the operand must be f32");
    return TRV_OK;
}

// An op on rows, whose other operands have an element for each column.
static trv_status infer_row_op(trv_node *node) {
    const trv_type *type = trv_input_type(node, 0);
    TRV_TRY(infer_activation(node));
    TRV_EXPECT(type->rank > 0, "the operand must have an axis");

    for (size_t i = 1; i < node->input_count; i++) {
        TRV_TRY(trv_expect_type(trv_input_type(node, i),
                                &TRV_TYPE(TRV_F32, type->dims[type->rank - 1]),
                                i == 1 ? "the scale" : "the bias"));
    }
    return TRV_OK;
}

trv_status trv_infer_rms_norm(trv_node *node) {
    return infer_row_op(node);
}

trv_status trv_infer_layer_norm(trv_node *node) {
    return infer_row_op(node);
}

trv_status trv_infer_softmax(trv_node *node) {
    return infer_row_op(node);
}

trv_status trv_infer_silu(trv_node *node) {
    return infer_activation(node);
}

trv_status trv_infer_gelu(trv_node *node) {
    return infer_activation(node);
}

trv_status trv_infer_gelu_tanh(trv_node *node) {
    return infer_activation(node);
}

static trv_value *times(trv_builder *builder, trv_value *x, double factor) {
    return trv_mul(builder, x, trv_scalar_like(builder, x, factor));
}

static trv_value *plus(trv_builder *builder, trv_value *x, double term) {
    return trv_add(builder, x, trv_scalar_like(builder, x, term));
}

static trv_value *divide_by_rms(trv_builder *builder, trv_value *x, const trv_operation *norm) {
    double epsilon = ((const trv_norm_attributes *)norm->attributes)->epsilon;
    trv_value *mean_square = trv_mean(builder, trv_mul(builder, x, x), TRV_INTS(-1), true);
    trv_value *unit = trv_mul(builder, x, trv_rsqrt(builder, plus(builder, mean_square, epsilon)));
    return norm->input_count > 1 ? trv_mul(builder, unit, norm->inputs[1]) : unit;
}

void trv_decompose_rms_norm(trv_builder *builder, const trv_operation *operation,
                            trv_value **out_outputs) {
    out_outputs[0] = divide_by_rms(builder, operation->inputs[0], operation);
}

trv_value *trv_rms_norm(trv_builder *builder, trv_value *x, trv_value *scale, double epsilon) {
    return emit_layer(builder, TRV_OP_RMS_NORM, &(trv_norm_attributes){epsilon},
                      (trv_value *[]){x, scale}, scale ? 2 : 1);
}

void trv_decompose_layer_norm(trv_builder *builder, const trv_operation *operation,
                              trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    trv_value *centred = trv_sub(builder, x, trv_mean(builder, x, TRV_INTS(-1), true));
    out_outputs[0] =
        trv_add(builder, divide_by_rms(builder, centred, operation), operation->inputs[2]);
}

trv_value *trv_layer_norm(trv_builder *builder, trv_value *x, trv_value *scale, trv_value *bias,
                          double epsilon) {
    const trv_type *type = trv_value_type(x);
    trv_type row = TRV_TYPE(type->dtype, type->rank > 0 ? type->dims[type->rank - 1] : 1);
    trv_value *inputs[] = {x, scale ? scale : trv_full(builder, row, 1),
                           bias ? bias : trv_full(builder, row, 0)};
    return emit_layer(builder, TRV_OP_LAYER_NORM, &(trv_norm_attributes){epsilon}, inputs, 3);
}

void trv_decompose_softmax(trv_builder *builder, const trv_operation *operation,
                           trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    trv_value *largest = trv_reduce(builder, TRV_REDUCE_MAX, x, TRV_INTS(-1), true);
    trv_value *weights = trv_exp(builder, trv_sub(builder, x, largest));
    trv_value *total = trv_reduce(builder, TRV_REDUCE_SUM, weights, TRV_INTS(-1), true);
    out_outputs[0] = trv_div(builder, weights, total);
}

trv_value *trv_softmax(trv_builder *builder, trv_value *x, int axis) {
    const trv_type *type = trv_value_type(x);
    int64_t place = trv_axis_of(axis, type->rank);
    if (place < 0 || place >= type->rank) {
        return trv_builder_fail(builder, "softmax(%s): there is no axis %d", TRV_SHOW_TYPE(type),
                                axis);
    }

    // Swapping an axis with the last is its own inverse.
    trv_ints swap = trv_ints_range(0, type->rank);
    swap.values[place] = type->rank - 1;
    swap.values[type->rank - 1] = place;
    trv_value *rows = trv_transpose(builder, x, swap);
    return trv_transpose(builder, emit_layer(builder, TRV_OP_SOFTMAX, NULL, &rows, 1), swap);
}

void trv_decompose_silu(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    out_outputs[0] = trv_mul(builder, x, trv_sigmoid(builder, x));
}

trv_value *trv_silu(trv_builder *builder, trv_value *x) {
    return emit_layer(builder, TRV_OP_SILU, NULL, &x, 1);
}

// x / 2 * (1 + erf(x / sqrt 2))
void trv_decompose_gelu(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    trv_value *gate = plus(builder, trv_erf(builder, times(builder, x, M_SQRT1_2)), 1);
    out_outputs[0] = trv_mul(builder, times(builder, x, 0.5), gate);
}

trv_value *trv_gelu(trv_builder *builder, trv_value *x) {
    return emit_layer(builder, TRV_OP_GELU, NULL, &x, 1);
}

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))
void trv_decompose_gelu_tanh(trv_builder *builder, const trv_operation *operation,
                             trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    trv_value *cube = trv_mul(builder, trv_mul(builder, x, x), x);
    trv_value *inner = trv_add(builder, x, times(builder, cube, 0.044715));
    trv_value *gate = plus(builder, trv_tanh(builder, times(builder, inner, sqrt(M_2_PI))), 1);
    out_outputs[0] = trv_mul(builder, times(builder, x, 0.5), gate);
}

trv_value *trv_gelu_tanh(trv_builder *builder, trv_value *x) {
    return emit_layer(builder, TRV_OP_GELU_TANH, NULL, &x, 1);
}
