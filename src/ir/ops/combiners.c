#include "ir/ops/combiners.h"

#include <math.h>

#include "base/arithmetic.h"
#include "ir/shape.h"

static const trv_op reductions[] = {
    [TRV_REDUCE_SUM] = TRV_OP_ADD, [TRV_REDUCE_PRODUCT] = TRV_OP_MUL, [TRV_REDUCE_MAX] = TRV_OP_MAX,
    [TRV_REDUCE_MIN] = TRV_OP_MIN, [TRV_REDUCE_AND] = TRV_OP_AND,     [TRV_REDUCE_OR] = TRV_OP_OR,
    [TRV_REDUCE_XOR] = TRV_OP_XOR,
};

trv_op trv_combiner_of_reduction(trv_builder *builder, trv_reduction reduction) {
    if ((size_t)reduction >= TRV_COUNT_OF(reductions)) {
        trv_builder_fail(builder, "%d is not a reduction", (int)reduction);
        return TRV_OP_ADD;
    }
    return reductions[reduction];
}

bool trv_op_is_reduction(trv_op op) {
    for (size_t i = 0; i < TRV_COUNT_OF(reductions); i++) {
        if (reductions[i] == op) {
            return true;
        }
    }
    return false;
}

void trv_write_identity(trv_op combiner, trv_dtype dtype, void *out_element) {
    if (combiner == TRV_OP_MIN) {
        trv_element_set_f64(dtype, out_element, 0, INFINITY);
    } else if (combiner == TRV_OP_MAX && dtype != TRV_BOOL) {
        trv_element_set_f64(dtype, out_element, 0, -INFINITY);
    } else {
        int64_t identity = combiner == TRV_OP_AND ? -1 : combiner == TRV_OP_MUL;
        trv_element_set_i64(dtype, out_element, 0, identity);
    }
}

bool trv_is_identity(trv_op combiner, const trv_value *initial) {
    const trv_tensor *constant = trv_match_constant(initial);
    if (!constant) {
        return false;
    }
    trv_dtype dtype = constant->type.dtype;
    uint64_t identity = 0;
    trv_write_identity(combiner, dtype, &identity);
    return memcmp(&identity, constant->data, trv_dtype_size(dtype)) == 0 ||
           (combiner == TRV_OP_ADD && trv_element_get_f64(dtype, constant->data, 0) == 0);
}

static bool is_combining_op(trv_op op) {
    return trv_op_is_reduction(op) || op == TRV_OP_SUB;
}

static trv_status expect_taken(trv_op combiner, const trv_type *type) {
    TRV_EXPECT(trv_elementwise_takes(combiner, type->dtype), "%s does not take %s",
               trv_ops[combiner].name, trv_dtype_name(type->dtype));
    return TRV_OK;
}

trv_status trv_expect_reduction(trv_op combiner, const trv_type *type) {
    TRV_EXPECT(trv_op_is_reduction(combiner), "this is not a reduction");
    return expect_taken(combiner, type);
}

trv_status trv_expect_combiner(trv_op combiner, const trv_type *type) {
    TRV_EXPECT(is_combining_op(combiner) || combiner == TRV_COMBINER_REPLACE,
               "this op cannot combine elements");
    return expect_taken(combiner, type);
}

static bool is_scalar_of(const trv_value *value, trv_dtype dtype) {
    return value->type.rank == 0 && value->type.dtype == dtype;
}

bool trv_region_is_combiner(const trv_builder *region, trv_dtype dtype, trv_op *out_combiner) {
    if (trv_builder_failed(region) || region->inputs.count != 2 || region->outputs.count != 1) {
        return false;
    }
    const trv_value *running = region->inputs.items[0];
    const trv_value *next = region->inputs.items[1];
    const trv_value *result = region->outputs.items[0];
    if (!is_scalar_of(running, dtype) || !is_scalar_of(next, dtype)) {
        return false;
    }
    if (result == next && region->nodes.count == 0) {
        *out_combiner = TRV_COMBINER_REPLACE;
        return true;
    }

    const trv_node *node = result->node;
    if (!node || region->nodes.count != 1 || node->input_count != 2 || !is_combining_op(node->op)) {
        return false;
    }
    *out_combiner = node->op;
    return (node->inputs[0] == running && node->inputs[1] == next) ||
           (node->inputs[0] == next && node->inputs[1] == running && node->op != TRV_OP_SUB);
}
