// Loops and branches. A call is no node: rewriter.c copies the function in.
#include <trivet/control.h>

#include "ir/builder.h"
#include "ir/shape.h"

trv_status trv_infer_while(trv_node *node) {
    size_t count = node->input_count;
    TRV_EXPECT(node->region_count == 2 && node->output_count == count,
               "expected a condition, a body, and a result for each operand");
    TRV_TRY(trv_expect_region(&node->regions[0], count, 1, "the condition"));
    TRV_TRY(trv_expect_region(&node->regions[1], count, count, "the body"));

    const trv_function *condition = node->regions[0].function;
    const trv_function *body = node->regions[1].function;
    TRV_TRY(trv_expect_type(&condition->outputs[0]->type, &TRV_SCALAR(TRV_BOOL), "the condition"));
    for (size_t i = 0; i < count; i++) {
        const trv_type *type = trv_input_type(node, i);
        TRV_TRY(trv_expect_type(&condition->inputs[i]->type, type, "an argument of the condition"));
        TRV_TRY(trv_expect_type(&body->inputs[i]->type, type, "an argument of the body"));
        TRV_TRY(trv_expect_type(&body->outputs[i]->type, type, "a result of the body"));
        node->outputs[i].type = *type;
    }
    return TRV_OK;
}

void trv_while(trv_builder *builder, trv_builder *condition, trv_builder *body,
               trv_value *const *initial, size_t count, trv_value **out_outputs) {
    trv_operation operation = {
        TRV_OP_WHILE, NULL, initial, count, (trv_builder *[]){condition, body}, 2};
    trv_emit_operation(builder, &operation, out_outputs, count);
}

trv_status trv_infer_case(trv_node *node) {
    TRV_TRY(trv_expect_type(trv_input_type(node, 0), &TRV_SCALAR(TRV_I32), "the index"));
    TRV_EXPECT(node->region_count > 0, "expected at least one branch");

    for (size_t branch = 0; branch < node->region_count; branch++) {
        TRV_TRY(trv_expect_region(&node->regions[branch], 0, node->output_count, "a branch"));
        for (size_t i = 0; i < node->output_count; i++) {
            const trv_type *type = &node->regions[branch].function->outputs[i]->type;
            node->outputs[i].type = node->regions[0].function->outputs[i]->type;
            TRV_EXPECT(type->storage == TRV_DENSE, "a branch must give dense values");
            TRV_TRY(trv_expect_type(type, &node->outputs[i].type, "a result of a branch"));
        }
    }
    return TRV_OK;
}

void trv_case(trv_builder *builder, trv_value *index, trv_builder *const *branches,
              size_t branch_count, trv_value **out_outputs, size_t output_count) {
    trv_operation operation = {TRV_OP_CASE, NULL, &index, 1, branches, branch_count};
    trv_emit_operation(builder, &operation, out_outputs, output_count);
}
