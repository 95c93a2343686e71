// Identities that keep every bit. Each rule looks at the operand as already rewritten, so a chain
// of any length collapses in one pass.
#include "ir/ops/attributes.h"
#include "ir/rewriter.h"
#include "ir/shape.h"
#include "passes/passes.h"

// reshape(constant) = the same memory under other dimensions
static trv_value *reshape_constant(trv_builder *builder, trv_tensor *tensor, const trv_type *type) {
    trv_tensor *alias = NULL;
    trv_builder_check(builder, trv_tensor_alias(tensor, type, 0, &alias));
    trv_value *value = trv_constant(builder, alias);
    trv_tensor_release(alias);
    return value;
}

// reshape(reshape(x)) = reshape(x)
static trv_value *simplify_reshape(trv_builder *builder, const trv_node *node, trv_value *operand) {
    const trv_type *type = &node->outputs[0].type;
    if (!trv_type_is_static(type) || !trv_type_is_static(&operand->type)) {
        return NULL;
    }
    if (trv_match_constant(operand)) {
        return reshape_constant(builder, trv_match_constant(operand), type);
    }

    trv_value *source = trv_match_input(trv_match(operand, TRV_OP_RESHAPE), 0);
    return source ? trv_reshape(builder, source, trv_type_dims(type)) : NULL;
}

// transpose(transpose(x, first), second) = transpose(x, first[second])
static trv_value *simplify_transpose(trv_builder *builder, const trv_node *node,
                                     trv_value *operand) {
    const trv_node *inner = trv_match(operand, TRV_OP_TRANSPOSE);
    if (!inner) {
        return NULL;
    }

    const trv_ints *first = &((const trv_axes_attributes *)inner->attributes)->axes;
    const trv_ints *second = &((const trv_axes_attributes *)node->attributes)->axes;
    return trv_transpose(builder, inner->inputs[0], trv_ints_pick(first, second));
}

// broadcast(broadcast(x, first), second) = broadcast(x, second[first])
static trv_value *simplify_broadcast(trv_builder *builder, const trv_node *node,
                                     trv_value *operand) {
    const trv_node *inner = trv_match(operand, TRV_OP_BROADCAST);
    if (!inner || !trv_type_is_static(&node->outputs[0].type) ||
        !trv_type_is_static(&operand->type)) {
        return NULL;
    }

    const trv_broadcast_attributes *second = node->attributes;
    const trv_broadcast_attributes *first = inner->attributes;
    return trv_broadcast(builder, inner->inputs[0], second->dims,
                         trv_ints_pick(&second->axes, &first->axes));
}

typedef trv_value *simplifier(trv_builder *builder, const trv_node *node, trv_value *operand);

static bool simplify_node(trv_rewriter *rewriter, const trv_node *node) {
    static simplifier *const simplifiers[TRV_OP_COUNT] = {
        [TRV_OP_RESHAPE] = simplify_reshape,
        [TRV_OP_TRANSPOSE] = simplify_transpose,
        [TRV_OP_BROADCAST] = simplify_broadcast,
    };
    if (!simplifiers[node->op]) {
        return false;
    }

    trv_value *operand = trv_rewriter_get(rewriter, node->inputs[0]);
    trv_value *simpler = simplifiers[node->op](rewriter->builder, node, operand);
    return simpler && trv_rewriter_set(rewriter, &node->outputs[0], simpler);
}

trv_status trv_simplify(const trv_function *function, void *context, trv_function **out_function) {
    return trv_rewrite(function, simplify_node, context, out_function);
}
