// Where the IR is wider than StableHLO, or XLA narrower, this says the same in other ops.
#include <trivet/trivet.h>

#include "export/stablehlo/spelling.h"
#include "ir/ops/combiners.h"
#include "ir/ops/convolution.h"
#include "ir/ops/regions.h"
#include "kernels/convert.h"

static trv_dtype dtype_of(const trv_value *value) {
    return trv_value_type(value)->dtype;
}

static trv_value *emit_unchanged(trv_builder *builder, const trv_operation *operation) {
    trv_value *result = NULL;
    trv_emit_operation(builder, operation, &result, 1);
    return result;
}

// XLA adds booleans as numbers.
static trv_op logical_form(trv_op op, trv_dtype dtype) {
    if (dtype == TRV_BOOL && (op == TRV_OP_ADD || op == TRV_OP_MAX)) {
        return TRV_OP_OR;
    }
    return dtype == TRV_BOOL && (op == TRV_OP_MUL || op == TRV_OP_MIN) ? TRV_OP_AND : op;
}

static void legalize_arithmetic(trv_builder *builder, const trv_operation *operation,
                                trv_value **out_outputs) {
    trv_operation logical = *operation;
    logical.op = logical_form(operation->op, dtype_of(operation->inputs[0]));
    out_outputs[0] = emit_unchanged(builder, &logical);
}

// abs, neg and sign take no unsigned integers.
static void legalize_signs(trv_builder *builder, const trv_operation *operation,
                           trv_value **out_outputs) {
    trv_value *x = operation->inputs[0];
    if (!trv_dtype_is(dtype_of(x), TRV_KIND_UNSIGNED)) {
        out_outputs[0] = emit_unchanged(builder, operation);
    } else if (operation->op == TRV_OP_NEG) {
        out_outputs[0] = trv_sub(builder, trv_scalar_like(builder, x, 0), x);
    } else if (operation->op == TRV_OP_SIGN) {
        out_outputs[0] = trv_min(builder, x, trv_scalar_like(builder, x, 1));
    } else {
        out_outputs[0] = x;
    }
}

static void legalize_constant(trv_builder *builder, const trv_operation *operation,
                              trv_value **out_outputs) {
    trv_tensor *tensor = ((const trv_constant_attributes *)operation->attributes)->tensor;
    if (!trv_dtype_is(tensor->type.dtype, TRV_KIND_QUANTIZED)) {
        out_outputs[0] = trv_constant(builder, tensor);
        return;
    }

    trv_tensor *plain = NULL;
    trv_builder_check(builder, trv_convert_tensor(tensor, TRV_F32, &plain));
    out_outputs[0] = trv_constant(builder, plain);
    trv_tensor_release(plain);
}

// Once dimensions are numbers, nothing reads the value that carried one.
static void legalize_value_to_dim(trv_builder *builder, const trv_operation *operation,
                                  trv_value **out_outputs) {
    out_outputs[0] = trv_full(builder, *trv_value_type(emit_unchanged(builder, operation)), 0);
}

// The starts must have one type. Clamping a u64 first keeps it from turning negative.
static void legalize_starts(trv_builder *builder, const trv_operation *operation,
                            trv_value **out_outputs) {
    size_t first = operation->op == TRV_OP_DYNAMIC_SLICE ? 1 : 2;
    bool are_mixed = false;
    for (size_t i = first; i < operation->input_count; i++) {
        are_mixed |= dtype_of(operation->inputs[i]) != dtype_of(operation->inputs[first]);
    }

    trv_value *inputs[2 + TRV_MAX_RANK];
    for (size_t i = 0; i < operation->input_count; i++) {
        inputs[i] = operation->inputs[i];
        if (are_mixed && i >= first && dtype_of(inputs[i]) == TRV_U64) {
            inputs[i] = trv_min(builder, inputs[i], trv_integer(builder, TRV_U64, INT64_MAX));
        }
        inputs[i] = are_mixed && i >= first ? trv_convert(builder, inputs[i], TRV_I64) : inputs[i];
    }
    out_outputs[0] =
        trv_emit(builder, operation->op, operation->attributes, inputs, operation->input_count);
}

// Emits `op`, one of those that end in `with`, around a region that applies the combiner.
static trv_value *emit_combining(trv_builder *builder, trv_op op, const void *attributes,
                                 trv_op combiner, trv_value *const *inputs, size_t count) {
    trv_type scalar = TRV_SCALAR(dtype_of(inputs[0]));
    trv_builder *region = trv_region(builder);
    trv_value *running = trv_input(region, NULL, scalar);
    trv_value *next = trv_input(region, NULL, scalar);
    trv_output(region, NULL,
               combiner == TRV_COMBINER_REPLACE
                   ? next
                   : TRV_EMIT(region, logical_form(combiner, scalar.dtype), NULL, running, next));
    return emit_unchanged(builder, &(trv_operation){op, attributes, inputs, count, &region, 1});
}

static trv_value *widen(trv_builder *builder, trv_value *x) {
    return trv_convert(builder, x, trv_dtype_computed(dtype_of(x)));
}

static trv_value *identity_of(trv_builder *builder, trv_op combiner, trv_dtype dtype) {
    trv_element element = {0};
    trv_write_identity(combiner, dtype, &element);
    return trv_dtype_is(dtype, TRV_KIND_FLOAT)
               ? trv_scalar(builder, dtype, trv_element_get_f64(dtype, &element, 0))
               : trv_integer(builder, dtype, trv_element_get_i64(dtype, &element, 0));
}

static void legalize_reduce(trv_builder *builder, const trv_operation *operation,
                            trv_value **out_outputs) {
    const trv_reduce_attributes *reduce = operation->attributes;
    trv_dtype dtype = dtype_of(operation->inputs[0]);
    trv_value *inputs[] = {widen(builder, operation->inputs[0]), NULL};
    inputs[1] = identity_of(builder, reduce->combiner, trv_dtype_computed(dtype));

    trv_value *reduced =
        emit_combining(builder, TRV_OP_REDUCE_WITH, &(trv_axes_attributes){reduce->axes},
                       reduce->combiner, inputs, 2);
    out_outputs[0] = trv_convert(builder, reduced, dtype);
}

static void legalize_window(trv_builder *builder, const trv_operation *operation,
                            trv_value **out_outputs) {
    const trv_window_attributes *window = operation->attributes;
    trv_value *inputs[] = {widen(builder, operation->inputs[0]), NULL};
    inputs[1] = widen(builder, operation->inputs[1]);

    trv_value *reduced =
        emit_combining(builder, TRV_OP_REDUCE_WINDOW_WITH, window, window->combiner, inputs, 2);
    out_outputs[0] = trv_convert(builder, reduced, dtype_of(operation->inputs[0]));
}

static void legalize_scatter(trv_builder *builder, const trv_operation *operation,
                             trv_value **out_outputs) {
    const trv_scatter_attributes *scatter = operation->attributes;
    out_outputs[0] = emit_combining(builder, TRV_OP_SCATTER_WITH, scatter, scatter->combiner,
                                    operation->inputs, 3);
}

// The type in which a dot whose types differ is summed.
static trv_dtype summed_dtype(trv_dtype a, trv_dtype b, trv_dtype result) {
    if (a == TRV_F64 || b == TRV_F64 || result == TRV_F64) {
        return TRV_F64;
    }
    if (trv_dtype_is(a, TRV_KIND_FLOAT) || trv_dtype_is(b, TRV_KIND_FLOAT) ||
        trv_dtype_is(result, TRV_KIND_FLOAT)) {
        return TRV_F32;
    }
    return result == TRV_BOOL ? TRV_I64 : result;
}

// Operands must have one type. Narrow floats may stay narrow, which is what a GPU is fast at.
static void legalize_dot(trv_builder *builder, const trv_operation *operation,
                         trv_value **out_outputs) {
    trv_dot_attributes dot = *(const trv_dot_attributes *)operation->attributes;
    trv_dtype result = dot.dtype;
    trv_value *a = operation->inputs[0];
    trv_value *b = operation->inputs[1];
    bool fits = dtype_of(a) == dtype_of(b) && result != TRV_BOOL &&
                (result == dtype_of(a) || result == trv_dtype_computed(dtype_of(a)));

    if (!fits) {
        dot.dtype = summed_dtype(dtype_of(a), dtype_of(b), result);
        a = trv_convert(builder, a, dot.dtype);
        b = trv_convert(builder, b, dot.dtype);
    }
    out_outputs[0] = trv_convert(builder, TRV_EMIT(builder, TRV_OP_DOT, &dot, a, b), result);
}

// XLA's back ends differ in whether they honour a reversed window, so the kernel is reversed.
static void legalize_convolution(trv_builder *builder, const trv_operation *operation,
                                 trv_value **out_outputs) {
    trv_convolution_attributes convolution =
        *(const trv_convolution_attributes *)operation->attributes;
    trv_ints reversed = {0};
    for (int i = 0; i < convolution.reversal.count; i++) {
        if (convolution.reversal.values[i]) {
            trv_ints_push(&reversed, convolution.kernel_axes.values[2 + i]);
        }
        convolution.reversal.values[i] = 0;
    }

    trv_value *kernel = operation->inputs[1];
    kernel = reversed.count > 0 ? trv_reverse(builder, kernel, reversed) : kernel;
    out_outputs[0] =
        TRV_EMIT(builder, TRV_OP_CONVOLUTION, &convolution, operation->inputs[0], kernel);
}

// StableHLO leaves the upper triangle open.
static void legalize_cholesky(trv_builder *builder, const trv_operation *operation,
                              trv_value **out_outputs) {
    trv_value *factor = emit_unchanged(builder, operation);
    trv_type places = trv_type_with_dtype(trv_value_type(factor), TRV_I32);
    trv_value *rows = trv_iota(builder, places, -2);
    trv_value *is_lower = trv_greater_equal(builder, rows, trv_iota(builder, places, -1));
    out_outputs[0] = trv_select(builder, is_lower, factor, trv_scalar_like(builder, factor, 0));
}

static trv_decomposition *const legalizations[TRV_OP_COUNT] = {
    [TRV_OP_ABS] = legalize_signs,
    [TRV_OP_NEG] = legalize_signs,
    [TRV_OP_SIGN] = legalize_signs,
    [TRV_OP_ADD] = legalize_arithmetic,
    [TRV_OP_MUL] = legalize_arithmetic,
    [TRV_OP_MAX] = legalize_arithmetic,
    [TRV_OP_MIN] = legalize_arithmetic,
    [TRV_OP_CONSTANT] = legalize_constant,
    [TRV_OP_VALUE_TO_DIM] = legalize_value_to_dim,
    [TRV_OP_DYNAMIC_SLICE] = legalize_starts,
    [TRV_OP_DYNAMIC_UPDATE_SLICE] = legalize_starts,
    [TRV_OP_SCATTER] = legalize_scatter,
    [TRV_OP_REDUCE] = legalize_reduce,
    [TRV_OP_REDUCE_WINDOW] = legalize_window,
    [TRV_OP_CHOLESKY] = legalize_cholesky,
    [TRV_OP_LU] = trv_expand_lu,
    [TRV_OP_DOT] = legalize_dot,
    [TRV_OP_CONVOLUTION] = legalize_convolution,
};

// A check has no results, and is left out.
static bool is_check(const trv_node *node) {
    return trv_node_has(node, TRV_CHECKS_SHAPES) || trv_node_has(node, TRV_CHECKS_INDICES);
}

bool trv_is_legalized(const trv_node *node) {
    return legalizations[node->op] || node->op == TRV_OP_DIM_TO_VALUE || is_check(node);
}

bool trv_legalize_node(trv_rewriter *rewriter, const trv_node *node) {
    if (!legalizations[node->op]) {
        return is_check(node);
    }

    trv_attribute_storage storage;
    trv_operation operation;
    if (trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        trv_rewriter_replace(rewriter, node, &operation, legalizations[node->op]);
    }
    return true;
}
