// What a composite's parts mean for its side: whether it holds a host op, and whether taking it
// apart gains anything.
#include "ir/builder.h"
#include "passes/partition/steps.h"

// A function of the composite alone, taken apart by one step.
static trv_status take_apart(const trv_node *node, trv_function **out_function) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(node->inputs[0]->function->runtime, &builder));

    trv_value **inputs =
        trv_builder_allocate(builder, node->input_count + node->output_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = trv_input(builder, NULL, *trv_input_type(node, i));
    }
    if (!trv_builder_failed(builder)) {
        trv_operation operation = {node->op, node->attributes, inputs, node->input_count};
        trv_ops[node->op].decompose(builder, &operation, inputs + node->input_count);
        for (size_t i = 0; i < node->output_count; i++) {
            trv_output(builder, NULL, inputs[node->input_count + i]);
        }
    }

    return trv_builder_consume(builder, out_function);
}

// Whether any of the ops that a composite stands for is in the set.
static trv_status stands_for(const trv_node *node, const bool *ops, bool *out_found) {
    trv_function *parts = NULL;
    TRV_TRY(take_apart(node, &parts));

    trv_status status = TRV_OK;
    *out_found = false;
    for (size_t i = 0; i < parts->node_count && !status && !*out_found; i++) {
        const trv_node *part = parts->nodes[i];
        *out_found = ops[part->op];
        if (!*out_found && trv_ops[part->op].decompose) {
            status = stands_for(part, ops, out_found);
        }
    }
    trv_function_release(parts);
    return status;
}

trv_status trv_ask_user(const trv_split_rules *rules, const trv_node *node,
                        const char **out_reason) {
    *out_reason = rules->is_host_op[node->op] ? "it is a host op" : NULL;
    if (*out_reason || !trv_ops[node->op].decompose || !trv_split_rules_name_ops(rules)) {
        return TRV_OK;
    }

    bool found = false;
    TRV_TRY(stands_for(node, rules->is_host_op, &found));
    *out_reason = found ? "a host op is a part of it" : NULL;
    return TRV_OK;
}

typedef struct expansion {
    const trv_split_target *target;
    trv_status *error;
} expansion;

// A sort or an argmax that has been taken apart runs a region for each comparison. A device that
// does not take such a region has nothing to gain, and the host has a kernel for the whole.
static trv_status leaves_region_behind(const trv_capabilities *capabilities, const trv_node *node,
                                       bool *out_found) {
    trv_function *parts = NULL;
    trv_function *primitives = NULL;
    TRV_TRY(take_apart(node, &parts));
    trv_status status = trv_decompose(parts, NULL, &primitives);
    trv_function_release(parts);
    TRV_TRY(status);

    *out_found = false;
    for (size_t i = 0; i < primitives->node_count; i++) {
        const trv_node *part = primitives->nodes[i];
        *out_found |= part->region_count > 0 && !capabilities->takes(capabilities->context, part);
    }
    trv_function_release(primitives);
    return TRV_OK;
}

static bool stays_whole(const void *context, const trv_node *node) {
    const expansion *self = context;
    const trv_capabilities *capabilities = self->target->capabilities;
    if (*self->error || capabilities->takes(capabilities->context, node)) {
        return true;
    }

    const char *reason = NULL;
    bool stays = true;
    *self->error = trv_ask_user(&self->target->rules, node, &reason);
    if (!*self->error && !reason) {
        *self->error = leaves_region_behind(capabilities, node, &stays);
    }
    return stays;
}

trv_status trv_expand_for_device(const trv_function *function, void *context,
                                 trv_function **out_function) {
    trv_status error = TRV_OK;
    trv_capabilities whole = {stays_whole, &(expansion){context, &error}};
    trv_status status = trv_decompose(function, &whole, out_function);
    if (!error) {
        return status;
    }

    trv_status_release(status);
    trv_function_release(*out_function);
    *out_function = NULL;
    return error;
}
