#include "llm/half_precision.h"

#include <trivet/elementwise.h>
#include <trivet/ops.h>

#include "ir/rewriter.h"

static void build_half_linear(trv_builder *builder, const trv_operation *operation,
                              trv_value **out_outputs) {
    trv_value *x = trv_convert(builder, operation->inputs[0], TRV_F16);
    trv_value *weight = trv_convert(builder, operation->inputs[1], TRV_F16);
    trv_dot_axes axes = {.a_contracted = TRV_INTS(-1), .b_contracted = TRV_INTS(1)};
    out_outputs[0] = trv_convert(builder, trv_dot(builder, x, weight, axes, TRV_F16), TRV_F32);
}

// Logits that something else uses too stay as they are.
static bool is_only_logits(const trv_function *function, const trv_value *value) {
    for (size_t i = 0; value->use_count == 1 && i < function->output_count; i++) {
        if (function->outputs[i] == value) {
            return strcmp(function->output_ports[i].name, "logits") == 0;
        }
    }
    return false;
}

static bool halve_node(trv_rewriter *rewriter, const trv_node *node) {
    trv_attribute_storage storage;
    trv_operation operation;
    if (trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        trv_rewriter_replace(rewriter, node, &operation,
                             node->op == TRV_OP_LINEAR ? build_half_linear : NULL);
    }

    for (const trv_value *value = node->outputs; value < node->outputs + node->output_count;
         value++) {
        if (is_only_logits(rewriter->source, value)) {
            trv_value *wide = trv_rewriter_get(rewriter, value);
            trv_rewriter_set(rewriter, value, trv_convert(rewriter->builder, wide, TRV_F16));
        }
    }
    return true;
}

trv_status trv_use_half_precision(const trv_function *function, void *context,
                                  trv_function **out_function) {
    return trv_rewrite(function, halve_node, context, out_function);
}
