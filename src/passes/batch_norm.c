// (convolution [+ bias] - mean) / deviation = (convolution [+ bias] - mean) * (1 / deviation)
//
// where the bias, the mean and the deviation follow from constants. Core ML folds the first form
// into the convolution, and can crash in doing so.
#include <trivet/elementwise.h>

#include "ir/rewriter.h"
#include "passes/passes.h"
#include "passes/patterns.h"

static bool is_biased_convolution(const trv_value *value) {
    const trv_node *sum = trv_match(value, TRV_OP_ADD);
    for (size_t side = 0; sum && side < 2; side++) {
        if (trv_match(sum->inputs[side], TRV_OP_CONVOLUTION) &&
            trv_follows_from_constants(sum->inputs[1 - side])) {
            return true;
        }
    }
    return trv_match(value, TRV_OP_CONVOLUTION) != NULL;
}

static bool is_normalizing(const trv_node *node) {
    if (node->op != TRV_OP_DIV || !trv_dtype_is(node->outputs[0].type.dtype, TRV_KIND_FLOAT)) {
        return false;
    }

    const trv_node *centred = trv_match(node->inputs[0], TRV_OP_SUB);
    return centred && is_biased_convolution(centred->inputs[0]) &&
           trv_follows_from_constants(centred->inputs[1]) &&
           trv_follows_from_constants(node->inputs[1]);
}

// It is taken under the broadcasts, once for each feature, where it can be folded.
static trv_value *reciprocal_of(trv_builder *builder, trv_value *value) {
    const trv_node *broadcast = trv_match(value, TRV_OP_BROADCAST);
    if (broadcast) {
        return TRV_EMIT(builder, TRV_OP_BROADCAST, broadcast->attributes,
                        reciprocal_of(builder, broadcast->inputs[0]));
    }
    return trv_div(builder, trv_scalar_like(builder, value, 1), value);
}

static bool rewrite_quotient(trv_rewriter *rewriter, const trv_node *node) {
    if (!is_normalizing(node)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    trv_value *factor = reciprocal_of(builder, trv_rewriter_get(rewriter, node->inputs[1]));
    return trv_rewriter_set(rewriter, &node->outputs[0],
                            trv_mul(builder, trv_rewriter_get(rewriter, node->inputs[0]), factor));
}

trv_status trv_batch_norm_by_reciprocal(const trv_function *function, void *context,
                                        trv_function **out_function) {
    return trv_rewrite(function, rewrite_quotient, context, out_function);
}
