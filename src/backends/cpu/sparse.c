// Lowers the sparse ops. Each is one step that calls src/sparse, which splits the work by the
// entries that it finds, so a plan serves every tensor of a type.
#include "backends/cpu/sparse.h"

#include "backends/cpu/lowering.h"
#include "ir/ops/sparse.h"
#include "sparse/einsum.h"

enum {
    MOST_OPERANDS = TRV_LIMIT_EINSUM_OPERANDS + 1
};

typedef struct sparse_step {
    const trv_node *node;
    trv_address operands[MOST_OPERANDS];
    trv_result result;
} sparse_step;

static trv_tensor **tensor_at(const trv_frame *frame, trv_address address) {
    return trv_frame_at(frame, address);
}

void trv_sparse_results_release(trv_tensor *first) {
    while (first) {
        trv_tensor *next = trv_sparse_of(first)->next_result;
        trv_tensor_release(first);
        first = next;
    }
}

// A result that only this step reads is released now, and not at the end of the run.
static void release_used_up(const sparse_step *self, const trv_frame *frame) {
    for (size_t i = 0; i < self->node->input_count; i++) {
        const trv_value *value = self->node->inputs[i];
        if (value->type.storage != TRV_SPARSE || !value->node || value->use_count > 1 ||
            value->node->op == TRV_OP_CONSTANT) {
            continue;
        }

        trv_tensor *tensor = *tensor_at(frame, self->operands[i]);
        trv_tensor **link = frame->sparse_results;
        while (*link != tensor) {
            link = &trv_sparse_of(*link)->next_result;
        }
        *link = trv_sparse_of(tensor)->next_result;
        trv_tensor_release(tensor);
    }
}

typedef struct epilogue {
    const trv_result *result;
    const trv_frame *frame;
} epilogue;

static void finish(const void *context, size_t start, size_t count, size_t worker) {
    const epilogue *self = context;
    trv_result_finish(self->result, self->frame, start, 1, count, count,
                      trv_frame_scratch(self->frame, worker));
}

static trv_status contract(const sparse_step *self, const trv_frame *frame,
                           const trv_tensor *const *operands, trv_tensor **out_tensor) {
    const trv_contract_attributes *attributes = self->node->attributes;
    size_t count = self->node->input_count - attributes->has_mask;
    trv_einsum_options options = {sizeof options, attributes->semiring,
                                  attributes->has_mask ? operands[count] : NULL};
    if (self->node->outputs[0].type.storage == TRV_SPARSE) {
        return trv_einsum(attributes->spec, operands, count, &options, out_tensor);
    }

    trv_dense_target target = {trv_frame_at(frame, self->result.address),
                               self->result.epilogue ? finish : NULL,
                               &(epilogue){&self->result, frame}};
    return trv_einsum_into(attributes->spec, operands, count, &options, &target);
}

// Gives no tensor if it has written a dense result in place.
static trv_status compute(const sparse_step *self, const trv_frame *frame,
                          const trv_tensor *const *operands, trv_tensor **out_tensor) {
    const trv_combine_attributes *combine = self->node->attributes;
    const trv_reduce_sparse_attributes *reduce = self->node->attributes;
    const trv_reformat_attributes *reformat = self->node->attributes;
    switch (self->node->op) {
    case TRV_OP_CONTRACT:
        return contract(self, frame, operands, out_tensor);
    case TRV_OP_COMBINE:
        return (combine->is_union ? trv_sparse_union : trv_sparse_intersect)(
            combine->combiner, operands[0], operands[1], NULL, out_tensor);
    case TRV_OP_REDUCE_SPARSE:
        return trv_sparse_reduce(reduce->reduction, operands[0], reduce->axes, NULL, out_tensor);
    default:
        return trv_sparse_convert(
            operands[0],
            &(trv_sparse_options){sizeof(trv_sparse_options), reformat->format, reformat->dtype},
            out_tensor);
    }
}

static trv_status run_sparse(const void *arguments, const trv_frame *frame) {
    const sparse_step *self = arguments;
    trv_tensor views[MOST_OPERANDS];
    const trv_tensor *operands[MOST_OPERANDS] = {NULL};
    for (size_t i = 0; i < self->node->input_count; i++) {
        const trv_type *type = trv_input_type(self->node, i);
        void *data = type->storage == TRV_SPARSE ? (*tensor_at(frame, self->operands[i]))->data
                                                 : trv_frame_at(frame, self->operands[i]);

        // The work is done on the run's threads, whichever runtime made an operand.
        views[i] = (trv_tensor){.runtime = frame->runtime, .type = *type, .data = data};
        operands[i] = &views[i];
    }

    trv_tensor *result = NULL;
    TRV_TRY(
        trv_annotate(compute(self, frame, operands, &result), "%s", trv_ops[self->node->op].name));
    release_used_up(self, frame);
    if (result && trv_sparse_of(result)) {
        trv_sparse_of(result)->next_result = *frame->sparse_results;
        *frame->sparse_results = result;
        *tensor_at(frame, self->result.address) = result;
    } else if (result) {
        memcpy(trv_frame_at(frame, self->result.address), result->data, result->size);
        trv_tensor_release(result);
    }
    return TRV_OK;
}

static trv_status plan_result(trv_planner *planner, const trv_node *node, trv_result *out_result) {
    if (node->outputs[0].type.storage == TRV_DENSE) {
        return node->op == TRV_OP_CONTRACT
                   ? trv_plan_result(planner, node, out_result)
                   : trv_plan_output(planner, node->outputs, &out_result->address);
    }

    TRV_TRY(trv_plan_temporary(planner, sizeof(trv_tensor *), &out_result->address));
    trv_view view = trv_view_dense(out_result->address, &node->outputs[0].type);
    trv_plan_alias(planner, node->outputs, &view);
    return TRV_OK;
}

static trv_status lower(trv_planner *planner, const trv_node *node, const char *name) {
    sparse_step self = {node};
    for (size_t i = 0; i < node->input_count; i++) {
        TRV_TRY(trv_plan_dense(planner, node->inputs[i], &self.operands[i]));
    }
    TRV_TRY(plan_result(planner, node, &self.result));

    trv_step step = {self.result.epilogue ? "sparse contract + epilogue" : name, .run = run_sparse,
                     .scratch_size = self.result.scratch_size};
    return trv_plan_step(planner, step, &self, sizeof self);
}

trv_status trv_lower_contract(trv_planner *planner, const trv_node *node) {
    return lower(planner, node, "sparse contract");
}

trv_status trv_lower_combine(trv_planner *planner, const trv_node *node) {
    const trv_combine_attributes *attributes = node->attributes;
    return lower(planner, node, attributes->is_union ? "sparse union" : "sparse intersection");
}

trv_status trv_lower_reduce_sparse(trv_planner *planner, const trv_node *node) {
    return lower(planner, node, "sparse reduce");
}

trv_status trv_lower_reformat(trv_planner *planner, const trv_node *node) {
    bool is_dense = node->outputs[0].type.storage == TRV_DENSE;
    return lower(planner, node, is_dense ? "sparse to dense" : "sparse reformat");
}

static trv_status run_output(const void *arguments, const trv_frame *frame) {
    const trv_address *places = arguments;
    *tensor_at(frame, places[1]) = trv_tensor_retain(*tensor_at(frame, places[0]));
    return TRV_OK;
}

trv_status trv_plan_sparse_output(trv_planner *planner, const trv_value *value, trv_address to) {
    trv_address places[] = {trv_plan_view(planner, value).address, to};
    return trv_plan_step(planner, (trv_step){"sparse output", .run = run_output}, places,
                         sizeof places);
}
