// Constant folding, and the specializing of a function to its inputs' shapes, which is the same
// walk with numbers for symbols. The evaluator runs the kernels that a run would, so no bit
// changes.
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"
#include "ir/ops/control.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

// Shape arithmetic stays below this. Larger results are folded only if they take at most twice the
// memory of their operands, so that masks and dequantized weights are not stored.
enum {
    SMALL_RESULT_BYTES = 512
};

// A repeated element costs nothing as a view, and can be recognised as a scalar.
static bool is_wide_broadcast(const trv_node *node) {
    size_t count = trv_type_elements(&node->outputs[0].type);
    return node->op == TRV_OP_BROADCAST && count > TRV_MAX_RANK &&
           count > trv_type_elements(trv_input_type(node, 0));
}

// Whether the node, given constant operands, may be folded to results of so many bytes.
static bool fits_folding(const trv_node *node, size_t allowed) {
    if (node->has_effect || node->region_count > 0 || node->op == TRV_OP_CONSTANT ||
        node->op == TRV_OP_VALUE_TO_DIM) {
        return false;
    }

    size_t needed = 0;
    for (size_t i = 0; i < node->output_count; i++) {
        const trv_type *type = &node->outputs[i].type;
        if (type->storage != TRV_DENSE || !trv_type_is_static(type)) {
            return false;
        }
        needed += trv_type_bytes(type);
    }
    return needed <= allowed && !is_wide_broadcast(node);
}

bool trv_is_shape_arithmetic(const trv_node *node) {
    return fits_folding(node, SMALL_RESULT_BYTES);
}

// The constant that an operand is or, for an elementwise op, that it broadcasts.
static trv_tensor *constant_operand(const trv_node *node, size_t index, bool only_small) {
    const trv_value *operand = node->inputs[index];
    bool looks_through = !only_small && trv_op_has(node->op, TRV_MAPS_ELEMENTS) &&
                         trv_match(operand, TRV_OP_BROADCAST);
    return trv_match_constant(looks_through ? operand->node->inputs[0] : operand);
}

static bool is_foldable(const trv_node *node, bool only_small) {
    size_t allowed = SMALL_RESULT_BYTES;
    bool has_whole_operand = node->input_count == 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const trv_tensor *tensor = constant_operand(node, i, only_small);
        if (!tensor || tensor->type.storage != TRV_DENSE) {
            return false;
        }
        allowed += only_small ? 0 : 2 * tensor->size;
        has_whole_operand |= trv_match_constant(node->inputs[i]) != NULL;
    }
    return has_whole_operand && node->dependency_count == node->input_count &&
           fits_folding(node, allowed);
}

// A function of the node alone, with its constants.
static trv_status isolate(trv_runtime *runtime, const trv_node *node, trv_function **out_function) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));

    trv_value **values =
        trv_builder_allocate(builder, node->input_count + node->output_count, sizeof *values);
    if (values) {
        for (size_t i = 0; i < node->input_count; i++) {
            const trv_node *broadcast = trv_match(node->inputs[i], TRV_OP_BROADCAST);
            values[i] = trv_constant(builder, constant_operand(node, i, false));
            if (broadcast) {
                values[i] = TRV_EMIT(builder, TRV_OP_BROADCAST, broadcast->attributes, values[i]);
            }
        }
        trv_operation operation = {node->op, node->attributes, values, node->input_count};
        trv_emit_operation(builder, &operation, values, node->output_count);
        for (size_t i = 0; i < node->output_count; i++) {
            trv_output(builder, NULL, values[i]);
        }
    }

    return trv_builder_consume(builder, out_function);
}

// Puts the results of `copy`, the new form of `node`, in its place.
static void evaluate(trv_rewriter *rewriter, const trv_node *node, const trv_node *copy) {
    const trv_evaluator *evaluator = rewriter->context;
    trv_builder *builder = rewriter->builder;
    trv_tensor **results = trv_builder_allocate(builder, node->output_count, sizeof *results);
    trv_function *function = NULL;

    if (results && !trv_builder_check(builder, isolate(builder->runtime, copy, &function)) &&
        !trv_builder_check(builder, evaluator->evaluate(function, results))) {
        for (size_t i = 0; i < node->output_count; i++) {
            trv_rewriter_set(rewriter, &node->outputs[i], trv_constant(builder, results[i]));
            trv_tensor_release(results[i]);
        }
    }
    trv_function_release(function);
}

static void copy_and_fold(trv_rewriter *rewriter, const trv_node *node, bool only_small) {
    if (node->op == TRV_OP_DIM_TO_VALUE) {
        int64_t dim =
            trv_rewriter_dim(rewriter, ((const trv_dim_attributes *)node->attributes)->dim);
        trv_rewriter_set(rewriter, &node->outputs[0], trv_dim_to_value(rewriter->builder, dim));
        return;
    }

    // A branch that is not taken need not make sense for these shapes.
    const trv_tensor *index = node->op == TRV_OP_CASE
                                  ? trv_match_constant(trv_rewriter_get(rewriter, node->inputs[0]))
                                  : NULL;
    if (index) {
        size_t branch = trv_case_branch(*(const int32_t *)index->data, node->region_count);
        trv_rewriter_inline(rewriter, node, &node->regions[branch]);
        return;
    }

    trv_rewriter_copy(rewriter, node);
    const trv_value *result =
        node->output_count > 0 ? trv_rewriter_get(rewriter, node->outputs) : NULL;
    if (result && result->node && is_foldable(result->node, only_small)) {
        evaluate(rewriter, node, result->node);
    }
}

static bool fold_node(trv_rewriter *rewriter, const trv_node *node) {
    copy_and_fold(rewriter, node, false);
    return true;
}

trv_status trv_fold_constants(const trv_function *function, void *context,
                              trv_function **out_function) {
    return trv_rewrite(function, fold_node, context, out_function);
}

static bool specialize_node(trv_rewriter *rewriter, const trv_node *node) {
    copy_and_fold(rewriter, node, true);

    for (size_t i = 0; i < node->output_count; i++) {
        if (!trv_type_is_static(trv_value_type(trv_rewriter_get(rewriter, &node->outputs[i])))) {
            trv_builder_check(rewriter->builder,
                              trv_fail(TRV_UNSUPPORTED,
                                       "%s%s%s: its shape depends on data, so it cannot be fixed",
                                       node->label, node->label[0] ? ": " : "",
                                       trv_ops[node->op].name));
        }
    }
    return true;
}

trv_status trv_specialize(const trv_function *function, const trv_type *input_types,
                          const trv_evaluator *evaluator, trv_function **out_function) {
    if (!trv_function_has_symbols(function)) {
        *out_function = trv_function_retain((trv_function *)function);
        return TRV_OK;
    }
    return trv_rewrite_with_types(function, input_types, specialize_node, (void *)evaluator,
                                  out_function);
}
