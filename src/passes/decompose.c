// Replaces each composite that a back end does not take by its decomposition. That may hold other
// composites, so the pass repeats until none is left.
#include "ir/rewriter.h"
#include "passes/passes.h"

static bool must_go(const void *context, const trv_node *node) {
    const trv_capabilities *capabilities = context;
    return trv_ops[node->op].decompose &&
           !(capabilities && capabilities->takes(capabilities->context, node));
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
    while (trv_function_any(*out_function, must_go, context)) {
        trv_function *before = *out_function;
        trv_status status = trv_rewrite(before, decompose_node, context, out_function);
        trv_function_release(before);
        TRV_TRY(status);
    }
    return TRV_OK;
}
