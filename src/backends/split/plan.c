// Making a split plan: the partition, the lives of the values that cross, and each side's plans.
#include "backends/split/plan.h"

#include "base/number.h"
#include "ir/ops/attributes.h"

static trv_status assign_slots(trv_split_plan *plan) {
    TRV_TRY(trv_slot_plan_init(&plan->slots, plan->partition.graph, &plan->arena));
    for (size_t i = 0; i < plan->partition.segment_count; i++) {
        const trv_segment *segment = &plan->partition.segments[i];
        trv_step_ports ports = {segment->inputs, segment->function->input_count, segment->outputs,
                                segment->function->output_count};
        TRV_TRY(trv_slot_plan_add_step(&plan->slots, ports, &plan->arena));
    }
    trv_slot_plan_keep_outputs(&plan->slots);
    return TRV_OK;
}

// A value is donated to the last segment that uses it, unless it is the caller's to keep.
static trv_status choose_uses(trv_split_plan *plan, const trv_use *uses, size_t index) {
    const trv_segment *segment = &plan->partition.segments[index];
    trv_split_step *step = &plan->steps[index];
    TRV_TRY(TRV_NEW(&plan->arena.allocator, step->uses, segment->function->input_count));

    for (size_t i = 0; i < segment->function->input_count; i++) {
        const trv_value *value = segment->inputs[i];
        bool is_ours = value->node || uses[plan->slots.slot_of[value->id] - 1] == TRV_READ_WRITE;
        bool is_donated = is_ours && trv_is_last_use(&plan->slots, value, index) &&
                          trv_type_can_cross(&value->type);
        step->uses[i] = is_donated ? TRV_READ_WRITE : TRV_READ_ONLY;
    }
    return TRV_OK;
}

static trv_status make_report(trv_split_plan *plan, size_t index) {
    const trv_segment *segment = &plan->partition.segments[index];
    trv_split_step *step = &plan->steps[index];
    size_t count = segment->is_device ? 0 : segment->node_count;
    trv_host_node *nodes = NULL;
    TRV_TRY(TRV_NEW(&plan->arena.allocator, nodes, count));

    for (size_t i = 0; i < count; i++) {
        const trv_node *node = segment->nodes[i];
        const trv_custom_attributes *custom = node->op == TRV_OP_CUSTOM ? node->attributes : NULL;
        nodes[i] = (trv_host_node){custom ? custom->op->options.name : trv_ops[node->op].name,
                                   node->label, plan->partition.reasons[node->index]};
    }
    step->report = (trv_segment_report){.device = step->backend->device.name,
                                        .node_count = segment->node_count,
                                        .bytes_in = segment->bytes_in,
                                        .bytes_out = segment->bytes_out,
                                        .host_nodes = nodes,
                                        .host_node_count = count};
    return TRV_OK;
}

// A side's segments are prepared as one module, so that they share their packed weights.
static trv_status prepare_side(trv_split_plan *plan, trv_backend *side,
                               const trv_compile_options *options, trv_module **out_module) {
    trv_module *module = NULL;
    TRV_TRY(trv_module_create(side->runtime, &module));

    trv_status status = TRV_OK;
    for (size_t i = 0; i < plan->partition.segment_count && !status; i++) {
        if (plan->steps[i].backend == side) {
            char name[24];
            trv_format(name, sizeof name, "%zu", i);
            status = trv_module_add(module, name, plan->partition.segments[i].function);
        }
    }

    if (!status) {
        uint64_t host_mode = trv_float_mode_enter();
        status = side->methods->prepare(side, module, options, out_module);
        trv_float_mode_leave(host_mode);
    }
    trv_module_release(module);
    return status ? status : trv_module_give(*out_module, &plan->arena);
}

static trv_status plan_side(trv_split_plan *plan, trv_backend *side,
                            const trv_compile_options *options) {
    // The caller's key stands for all of the weights, and not for those of one side.
    trv_compile_options uncached = *options;
    uncached.cache_key = 0;
    trv_module *module = NULL;
    TRV_TRY(prepare_side(plan, side, &uncached, &module));

    const trv_module_entry *entry = module->entries.items;
    for (size_t i = 0; i < plan->partition.segment_count; i++) {
        trv_split_step *step = &plan->steps[i];
        if (step->backend == side) {
            trv_status status =
                side->methods->plan(side, entry++->function, step->uses, &uncached, &step->plan);
            TRV_TRY(trv_annotate(status, "segment %zu", i));
        }
    }
    return TRV_OK;
}

static trv_status fill_plan(trv_split_plan *plan, const trv_function *function, const trv_use *uses,
                            const trv_compile_options *options) {
    trv_split_backend *self = plan->backend;
    TRV_TRY(trv_partition_function(function, &self->target, &plan->arena, &plan->partition));
    TRV_TRY(TRV_NEW(&plan->arena.allocator, plan->steps, plan->partition.segment_count));
    TRV_TRY(assign_slots(plan));

    for (size_t i = 0; i < plan->partition.segment_count; i++) {
        plan->steps[i].backend = plan->partition.segments[i].is_device ? self->device : self->host;
        TRV_TRY(choose_uses(plan, uses, i));
        TRV_TRY(make_report(plan, i));
    }

    TRV_TRY(plan_side(plan, self->host, options));
    return plan_side(plan, self->device, options);
}

trv_status trv_split_plan_create(trv_backend *backend, const trv_function *function,
                                 const trv_use *uses, const trv_compile_options *options,
                                 trv_backend_plan **out_plan) {
    trv_split_plan *plan = NULL;
    TRV_TRY(TRV_NEW(&backend->runtime->allocator, plan, 1));
    plan->backend = (trv_split_backend *)backend;
    trv_arena_init(&plan->arena, &backend->runtime->allocator);

    trv_status status = fill_plan(plan, function, uses, options);
    if (status) {
        trv_split_plan_destroy((trv_backend_plan *)plan);
        return status;
    }

    *out_plan = (trv_backend_plan *)plan;
    return TRV_OK;
}

void trv_split_plan_destroy(trv_backend_plan *made) {
    trv_split_plan *plan = (trv_split_plan *)made;
    for (size_t i = 0; plan->steps && i < plan->partition.segment_count; i++) {
        if (plan->steps[i].plan) {
            plan->steps[i].backend->methods->destroy_plan(plan->steps[i].plan);
        }
    }
    trv_arena_clear(&plan->arena);
    trv_free(&plan->backend->base.runtime->allocator, plan);
}
