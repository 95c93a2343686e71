// Loops and branches. A call is no node: ir/call.c copies the function in.
#include "ir/ops/control.h"

#include <trivet/control.h>

#include "ir/builder.h"
#include "ir/shape.h"

// A region opens a carried dimension by taking it under a symbol other than the operand's.
static bool opens_dim(const trv_node *loop, size_t index, int axis) {
    for (size_t i = 0; i < loop->region_count; i++) {
        int64_t dim = loop->regions[i].function->inputs[index]->type.dims[axis];
        if (trv_dim_is_symbol(dim) && dim != trv_input_type(loop, index)->dims[axis]) {
            return true;
        }
    }
    return false;
}

static const trv_type *result_of(const trv_node *node, size_t branch, size_t index) {
    return &node->regions[branch].function->outputs[index]->type;
}

static bool branches_differ(const trv_node *node, size_t index, int axis) {
    for (size_t branch = 1; branch < node->region_count; branch++) {
        if (result_of(node, branch, index)->dims[axis] != result_of(node, 0, index)->dims[axis]) {
            return true;
        }
    }
    return false;
}

static bool chooses_dim(const trv_node *node, size_t index, int axis) {
    return (node->op == TRV_OP_WHILE ? opens_dim : branches_differ)(node, index, axis);
}

bool trv_control_chooses_shapes(const trv_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        for (int axis = 0; axis < node->outputs[i].type.rank; axis++) {
            if (chooses_dim(node, i, axis)) {
                return true;
            }
        }
    }
    return false;
}

static void set_result(trv_node *node, size_t index, trv_type type) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = chooses_dim(node, index, axis) ? TRV_DIM_UNKNOWN : type.dims[axis];
    }
    node->outputs[index].type = type;
}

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
        set_result(node, i, *type);
        TRV_TRY(trv_expect_type(&body->outputs[i]->type, &node->outputs[i].type,
                                "a result of the body"));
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
            const trv_type *type = result_of(node, branch, i);
            const trv_type *first = result_of(node, 0, i);
            TRV_EXPECT(type->storage == TRV_DENSE, "a branch must give dense values");
            TRV_EXPECT(type->dtype == first->dtype && type->rank == first->rank,
                       "a result of a branch must have the dtype and rank of %s, found %s",
                       TRV_SHOW_TYPE(first), TRV_SHOW_TYPE(type));
        }
    }

    for (size_t i = 0; i < node->output_count; i++) {
        set_result(node, i, *result_of(node, 0, i));
    }
    return TRV_OK;
}

void trv_case(trv_builder *builder, trv_value *index, trv_builder *const *branches,
              size_t branch_count, trv_value **out_outputs, size_t output_count) {
    trv_operation operation = {TRV_OP_CASE, NULL, &index, 1, branches, branch_count};
    trv_emit_operation(builder, &operation, out_outputs, output_count);
}
