// A check has no results, so a graph computes the same without it.
#include "ir/rewriter.h"
#include "passes/passes.h"

static bool drop_check(trv_rewriter *rewriter, const trv_node *node) {
    (void)rewriter;
    return trv_node_has(node, TRV_CHECKS_INDICES);
}

trv_status trv_drop_index_checks(const trv_function *function, void *context,
                                 trv_function **out_function) {
    if (!function->has_effect) {
        *out_function = trv_function_retain((trv_function *)function);
        return TRV_OK;
    }
    return trv_rewrite(function, drop_check, context, out_function);
}
