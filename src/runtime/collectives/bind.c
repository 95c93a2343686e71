// With one rank, a collective becomes its operand, and fusion goes on across it. With several, it
// becomes a custom op that holds the communicator: back ends and the partitioner already keep those
// on the host and in order.
#include "runtime/collectives/bind.h"

#include <trivet/ops.h>

#include "ir/rewriter.h"
#include "ir/shape.h"
#include "runtime/collectives/algorithms.h"

typedef struct bound_op {
    trv_communicator *communicator;
    trv_op op;
    union {
        trv_all_reduce_attributes reduce;
        trv_all_gather_attributes gather;
        trv_broadcast_from_attributes broadcast;
    };
} bound_op;

static trv_status infer(const trv_custom_call *call, trv_type *out_types) {
    const bound_op *self = call->user;
    if (self->op == TRV_OP_ALL_GATHER) {
        return trv_gathered_type(&self->gather, call->input_types, out_types);
    }
    if (call->output_count > 0) {
        out_types[0] = call->input_types[0];
    }
    return TRV_OK;
}

static trv_status run(const trv_custom_call *call) {
    const bound_op *self = call->user;
    switch (self->op) {
    case TRV_OP_ALL_REDUCE:
        return trv_run_all_reduce(self->communicator, call->runtime->isa, &self->reduce,
                                  call->input_types, call->inputs[0], call->outputs[0]);
    case TRV_OP_ALL_GATHER:
        return trv_run_all_gather(self->communicator, (int)self->gather.axis, call->input_types,
                                  call->inputs[0], call->outputs[0]);
    case TRV_OP_BROADCAST_FROM:
        return trv_run_broadcast(self->communicator, (size_t)self->broadcast.root,
                                 call->input_types, call->inputs[0], call->outputs[0]);
    default:
        return trv_run_barrier(self->communicator);
    }
}

static void release(void *user) {
    trv_communicator *communicator = ((bound_op *)user)->communicator;
    trv_free(&communicator->allocator, user);
    trv_communicator_release(communicator);
}

static trv_status create_op(trv_runtime *runtime, trv_communicator *communicator,
                            const trv_node *node, trv_custom_op **out_op) {
    bound_op *self = NULL;
    TRV_TRY(TRV_NEW(&communicator->allocator, self, 1));
    self->communicator = trv_communicator_retain(communicator);
    self->op = node->op;
    memcpy(&self->reduce, node->attributes, trv_ops[node->op].schema->size);

    trv_custom_op_options options = {sizeof options, trv_ops[node->op].name, infer, run, self,
                                     release};
    trv_status status = trv_custom_op_create(runtime, &options, out_op);
    if (status) {
        release(self);
    }
    return status;
}

static trv_status check_job(const trv_node *node, size_t rank_count) {
    size_t expected = (size_t) * (const int64_t *)node->attributes;
    TRV_EXPECT(expected == 0 || expected == rank_count,
               "%s: the graph is for %zu rank%s, and the job has %zu", trv_ops[node->op].name,
               expected, expected == 1 ? "" : "s", rank_count);

    if (node->op == TRV_OP_BROADCAST_FROM) {
        size_t root = (size_t)((const trv_broadcast_from_attributes *)node->attributes)->root;
        TRV_EXPECT(root < rank_count, "broadcast_from: there is no rank %zu among %zu", root,
                   rank_count);
    }
    return TRV_OK;
}

static bool bind_node(trv_rewriter *rewriter, const trv_node *node) {
    if (!trv_op_has(node->op, TRV_IS_COLLECTIVE)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    trv_communicator *communicator = rewriter->context;
    size_t rank_count = trv_communicator_rank_count(communicator);
    trv_value *value = node->input_count > 0 ? trv_rewriter_get(rewriter, node->inputs[0]) : NULL;
    if (trv_builder_check(builder, check_job(node, rank_count))) {
        return true;
    }

    if (node->op == TRV_OP_OWN_RANK) {
        value = trv_integer(builder, TRV_I32, (int64_t)trv_communicator_rank(communicator));
    } else if (rank_count > 1) {
        trv_custom_op *op = NULL;
        trv_value *operand = value;
        trv_builder_check(builder, create_op(builder->runtime, communicator, node, &op));
        trv_custom(builder, op, NULL, 0, &operand, node->input_count, &value, node->output_count);
        trv_custom_op_release(op);
    }
    return node->output_count == 0 || trv_rewriter_set(rewriter, node->outputs, value);
}

static bool is_collective(const void *context, const trv_node *node) {
    (void)context;
    return trv_op_has(node->op, TRV_IS_COLLECTIVE);
}

bool trv_node_has_collectives(const trv_node *node) {
    return trv_node_any(node, is_collective, NULL);
}

static trv_status bind_function(const trv_function *function, void *communicator,
                                trv_function **out_function) {
    return trv_rewrite(function, bind_node, communicator, out_function);
}

trv_status trv_bind_collectives(const trv_module *module, trv_communicator *communicator,
                                trv_module **out_module) {
    for (size_t i = 0; i < module->entries.count; i++) {
        const trv_function *function = module->entries.items[i].function;
        if (function->has_effect && trv_function_any(function, is_collective, NULL)) {
            return trv_module_transform(module, bind_function, communicator, out_module);
        }
    }
    *out_module = trv_module_retain((trv_module *)module);
    return TRV_OK;
}
