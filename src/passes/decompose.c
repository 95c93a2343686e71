// Replaces each composite that a back end does not take by its decomposition. That may hold other
// composites, so the pass repeats until none is left.
#include "ir/rewriter.h"
#include "passes/passes.h"

static bool must_go(const trv_capabilities *capabilities, const trv_node *node) {
    return trv_ops[node->op].decompose && !capabilities->takes(capabilities->context, node);
}

static bool any_must_go(const trv_capabilities *capabilities, const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        bool found = must_go(capabilities, node);
        for (size_t k = 0; k < node->region_count; k++) {
            found = found || any_must_go(capabilities, node->regions[k].function);
        }
        if (found) {
            return true;
        }
    }
    return false;
}

static bool decompose_node(trv_rewriter *rewriter, const trv_node *node) {
    if (!must_go(rewriter->context, node)) {
        return false;
    }

    trv_attribute_storage storage;
    trv_operation operation;
    if (trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        trv_rewriter_replace(rewriter, node, &operation, trv_ops[node->op].decompose);
    }
    return true;
}

trv_status trv_decompose(const trv_function *function, void *context, trv_function **out_function) {
    *out_function = trv_function_retain((trv_function *)function);
    while (any_must_go(context, *out_function)) {
        trv_function *before = *out_function;
        trv_status status = trv_rewrite(before, decompose_node, context, out_function);
        trv_function_release(before);
        TRV_TRY(status);
    }
    return TRV_OK;
}
