// reduce(transpose(x, order), axes) = transpose(reduce(x, order[axes]), what is left of order)
//
// Core ML's CPU engine gives wrong sums for a reduce that a transpose feeds. The rule looks at the
// operand as already rewritten, so it also sees the transposes that it has made itself.
#include "ir/ops/attributes.h"
#include "ir/shape.h"
#include "passes/transposes.h"

trv_value *trv_undo_transposes(trv_value *value, trv_ints *out_order) {
    *out_order = trv_ints_range(0, trv_value_type(value)->rank);
    for (; trv_match(value, TRV_OP_TRANSPOSE); value = value->node->inputs[0]) {
        const trv_axes_attributes *transpose = value->node->attributes;
        *out_order = trv_ints_pick(&transpose->axes, out_order);
    }
    return value;
}

bool trv_reduce_first(trv_rewriter *rewriter, const trv_node *node) {
    trv_value *operand =
        node->op == TRV_OP_REDUCE ? trv_rewriter_get(rewriter, node->inputs[0]) : NULL;
    if (!trv_match(operand, TRV_OP_TRANSPOSE)) {
        return false;
    }

    trv_ints order;
    trv_value *source = trv_undo_transposes(operand, &order);
    const trv_reduce_attributes *before = node->attributes;
    trv_ints kept = {0};
    for (int axis = 0; axis < order.count; axis++) {
        if (trv_ints_find(&before->axes, axis) < 0) {
            trv_ints_push(&kept, order.values[axis]);
        }
    }

    trv_reduce_attributes after = {before->combiner, trv_other_axes(order.count, &kept, NULL)};
    trv_ints surviving = trv_other_axes(order.count, &after.axes, NULL);
    for (int i = 0; i < kept.count; i++) {
        kept.values[i] = trv_ints_find(&surviving, kept.values[i]);
    }

    trv_value *reduced = TRV_EMIT(rewriter->builder, TRV_OP_REDUCE, &after, source);
    return trv_rewriter_set(rewriter, &node->outputs[0],
                            trv_transpose(rewriter->builder, reduced, kept));
}

trv_status trv_reduce_before_transpose(const trv_function *function, void *context,
                                       trv_function **out_function) {
    return trv_rewrite(function, trv_reduce_first, context, out_function);
}
