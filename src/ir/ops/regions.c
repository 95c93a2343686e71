// What the ops with regions over scalars share.
#include "ir/ops/regions.h"

#include "base/limits.h"
#include "ir/rewriter.h"
#include "ir/shape.h"

trv_status trv_expect_same_dims(trv_value *const *operands, size_t count, trv_type *out_shape) {
    *out_shape = operands[0]->type;
    for (size_t i = 1; i < count; i++) {
        TRV_EXPECT(trv_type_merge_dims(out_shape, &operands[i]->type),
                   "expected equal dimensions, found %s and %s", TRV_SHOW_TYPE(&operands[0]->type),
                   TRV_SHOW_TYPE(&operands[i]->type));
    }
    return TRV_OK;
}

trv_status trv_expect_combining_region(const trv_node *node) {
    size_t count = node->output_count;
    TRV_EXPECT(node->region_count == 1, "expected 1 region, found %zu", node->region_count);
    TRV_EXPECT(count <= TRV_LIMIT_REGION_OPERANDS, "expected at most %d inputs, found %zu",
               TRV_LIMIT_REGION_OPERANDS, count);
    TRV_TRY(trv_expect_region(&node->regions[0], 2 * count, count, "the region"));

    const trv_function *body = node->regions[0].function;
    TRV_EXPECT(!body->has_effect, "the region must have no effect");
    for (size_t i = 0; i < count; i++) {
        trv_type scalar = TRV_SCALAR(trv_input_type(node, i)->dtype);
        TRV_TRY(trv_expect_type(&body->inputs[i]->type, &scalar, "the region's argument"));
        TRV_TRY(trv_expect_type(&body->inputs[count + i]->type, &scalar, "the region's argument"));
        TRV_TRY(trv_expect_type(&body->outputs[i]->type, &scalar, "the region's result"));
    }
    return TRV_OK;
}

trv_value **trv_join_operands(trv_builder *builder, trv_value *const *first, trv_value *middle,
                              trv_value *const *second, size_t count) {
    if (count == 0 || !first || !second) {
        trv_builder_fail(builder, "expected at least one input");
        return NULL;
    }
    trv_value **operands = trv_builder_allocate(builder, count + 1, 2 * sizeof *operands);
    if (!operands) {
        return NULL;
    }
    operands[count] = middle;
    memcpy(operands, first, count * sizeof *operands);
    memcpy(operands + count + (middle != NULL), second, count * sizeof *operands);
    return operands;
}

bool trv_region_can_lift(const trv_function *region) {
    bool can = true;
    for (size_t i = 0; can && i < region->input_count; i++) {
        can = region->inputs[i]->type.rank == 0;
    }
    for (size_t i = 0; can && i < region->node_count; i++) {
        const trv_node *node = region->nodes[i];
        can = (trv_op_has(node->op, TRV_MAPS_ELEMENTS) || node->op == TRV_OP_CONSTANT ||
               node->op == TRV_OP_CONVERT || node->op == TRV_OP_BITCAST) &&
              node->outputs->type.rank == 0 &&
              (node->input_count == 0 || trv_input_type(node, 0)->rank == 0);
    }
    return can;
}

trv_value **trv_region_lift(trv_builder *builder, const trv_function *region,
                            trv_value *const *inputs) {
    trv_rewriter lifted;
    if (!trv_rewriter_init(&lifted, builder, region, NULL, NULL)) {
        return NULL;
    }
    for (size_t i = 0; i < region->input_count; i++) {
        lifted.values[region->inputs[i]->id] = inputs[i];
    }

    for (size_t i = 0; i < region->node_count; i++) {
        const trv_node *node = region->nodes[i];
        trv_value *operands[3] = {NULL};
        for (size_t k = 0; k < node->input_count; k++) {
            operands[k] = trv_rewriter_get(&lifted, node->inputs[k]);
        }
        lifted.values[node->outputs->id] =
            trv_op_is_elementwise(node->op)
                ? trv_emit_elementwise(builder, node->op, operands)
                : trv_emit(builder, node->op, node->attributes, operands, node->input_count);
    }
    return trv_builder_failed(builder) ? NULL : lifted.values;
}
