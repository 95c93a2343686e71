// Finds the composites that another tool has spelled out in primitives or regions.
#include "passes/recognize.h"

#include <math.h>

#include "base/arithmetic.h"
#include "passes/passes.h"

bool trv_is_near(double a, double b) {
    return a == b || (isfinite(b) && fabs(a - b) <= 3e-7 * fabs(b));
}

const trv_value *trv_match_with_scalar(const trv_value *value, trv_op op, double *out_scalar) {
    const trv_node *node = trv_match(value, op);
    if (node && trv_match_scalar(node->inputs[1], out_scalar)) {
        return node->inputs[0];
    }
    bool commutes = op == TRV_OP_ADD || op == TRV_OP_MUL || op == TRV_OP_MAX;
    return node && commutes && trv_match_scalar(node->inputs[0], out_scalar) ? node->inputs[1]
                                                                             : NULL;
}

const trv_value *trv_match_with(const trv_value *value, trv_op op, double scalar) {
    double found = 0;
    const trv_value *other = trv_match_with_scalar(value, op, &found);
    return trv_is_near(found, scalar) ? other : NULL;
}

const trv_value *trv_match_scaled(const trv_value *value, double *scale) {
    double factor = 1;
    const trv_value *other = trv_match_with_scalar(value, TRV_OP_MUL, &factor);
    if (other) {
        *scale *= factor;
        return other;
    }
    other = trv_match_with_scalar(value, TRV_OP_DIV, &factor);
    *scale /= other ? factor : 1;
    return other ? other : value;
}

// The layers' kernels are f32, and other types would round differently.
static bool recognize_node(trv_rewriter *rewriter, const trv_node *node) {
    static trv_rewrite_rule *const layer_rules[] = {trv_recognize_activation, trv_recognize_norm,
                                                    trv_recognize_softmax, trv_recognize_attention};
    bool is_layer = node->output_count == 1 && node->outputs->type.dtype == TRV_F32 &&
                    node->outputs->type.rank > 0;
    for (size_t i = 0; is_layer && i < TRV_COUNT_OF(layer_rules); i++) {
        if (layer_rules[i](rewriter, node)) {
            return true;
        }
    }
    return trv_recognize_argmax(rewriter, node) || trv_recognize_sort(rewriter, node);
}

trv_status trv_recognize(const trv_function *function, void *context, trv_function **out_function) {
    return trv_rewrite(function, recognize_node, context, out_function);
}
