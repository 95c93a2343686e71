// Walks a function, has each node or fused block lowered, and keeps track of where values lie.
#include "backends/cpu/block.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/schedule.h"
#include "backends/cpu/sparse.h"
#include "base/map.h"

// The form under which a dense copy of a value is shared.
enum {
    DENSE_FORM = 0
};

struct trv_planner {
    trv_plan *plan;
    bool fuse;
    trv_arena scratch;
    trv_schedule schedule;
    trv_view *views; // By value id.
    const char *label;

    TRV_ARRAY(trv_address) shared;
    trv_map shared_by_form;

    // While an anchor is lowered, its block, until trv_plan_result takes that.
    const trv_block *epilogue;
};

trv_lowering *trv_find_lowering(trv_op op) {
    static trv_lowering *const lowerings[TRV_OP_COUNT] = {
#define X(id, name) [TRV_OP_##id] = trv_lower_##name,
        TRV_CPU_LOWERINGS(X)
#undef X
    };
    return lowerings[op];
}

trv_runtime *trv_planner_runtime(const trv_planner *planner) {
    return planner->plan->function->runtime;
}

trv_arena *trv_planner_arena(trv_planner *planner) {
    return &planner->plan->arena;
}

static trv_buffer_state *buffer_of(const trv_planner *planner, const trv_value *value) {
    return &planner->schedule.buffers.items[planner->views[value->id].address.buffer];
}

void trv_plan_alias(trv_planner *planner, const trv_value *output, const trv_view *view) {
    planner->views[output->id] = *view;
    buffer_of(planner, output)->pending_uses += output->use_count;
}

static void bind_dense(trv_planner *planner, const trv_value *value, trv_address address) {
    trv_view view = trv_view_dense(address, &value->type);
    trv_plan_alias(planner, value, &view);
}

trv_view trv_plan_view(trv_planner *planner, const trv_value *value) {
    trv_schedule_touch(&planner->schedule, planner->views[value->id].address.buffer, false);
    return planner->views[value->id];
}

trv_status trv_plan_constant(trv_planner *planner, const void *data, trv_address *out_address) {
    *out_address = (trv_address){0};
    trv_buffer where = {TRV_BUFFER_CONSTANT, (uintptr_t)data};
    return trv_schedule_add_buffer(&planner->schedule, where, 0, false, &out_address->buffer);
}

trv_status trv_plan_temporary(trv_planner *planner, size_t size, trv_address *out_address) {
    *out_address = (trv_address){0};
    TRV_TRY(trv_schedule_add_buffer(&planner->schedule, (trv_buffer){TRV_BUFFER_ARENA}, size, true,
                                    &out_address->buffer));
    trv_schedule_touch(&planner->schedule, out_address->buffer, true);
    return TRV_OK;
}

trv_status trv_plan_output(trv_planner *planner, const trv_value *value, trv_address *out_address) {
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&value->type), out_address));
    bind_dense(planner, value, *out_address);
    return TRV_OK;
}

trv_status trv_plan_compact(trv_planner *planner, const trv_view *view, trv_address *out_address) {
    if (trv_view_is_dense(view)) {
        *out_address = view->address;
        return TRV_OK;
    }

    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&view->type), out_address));
    trv_view dense = trv_view_dense(*out_address, &view->type);
    return trv_plan_copy(planner, &dense, view);
}

trv_status trv_plan_dense(trv_planner *planner, const trv_value *value, trv_address *out_address) {
    if (trv_plan_find_shared(planner, value, DENSE_FORM, out_address)) {
        return TRV_OK;
    }

    trv_view view = trv_plan_view(planner, value);
    TRV_TRY(trv_plan_compact(planner, &view, out_address));
    return trv_view_is_dense(&view) ? TRV_OK
                                    : trv_plan_share(planner, value, DENSE_FORM, *out_address);
}

bool trv_plan_overwrite(trv_planner *planner, const trv_value *input, size_t use_count,
                        const trv_value *output, trv_address *out_address) {
    const trv_view *view = &planner->views[input->id];
    const trv_buffer_state *buffer = buffer_of(planner, input);
    if (!buffer->is_writable || buffer->pending_uses != use_count || !trv_view_is_dense(view) ||
        trv_type_bytes(&output->type) != buffer->life.size ||
        trv_type_bytes(&input->type) != buffer->life.size) {
        return false;
    }

    *out_address = view->address;
    trv_schedule_touch(&planner->schedule, out_address->buffer, true);
    bind_dense(planner, output, *out_address);
    return true;
}

trv_status trv_plan_update(trv_planner *planner, const trv_value *input, const trv_value *output,
                           trv_address *out_address) {
    if (trv_plan_overwrite(planner, input, 1, output, out_address)) {
        return TRV_OK;
    }

    trv_view from = trv_plan_view(planner, input);
    TRV_TRY(trv_plan_output(planner, output, out_address));
    return trv_plan_copy(planner, &planner->views[output->id], &from);
}

trv_status trv_plan_share(trv_planner *planner, const trv_value *value, uint32_t form,
                          trv_address address) {
    trv_schedule_seal(&planner->schedule, address.buffer);
    TRV_TRY(TRV_ARRAY_PUSH(&planner->scratch.allocator, &planner->shared, address));
    return trv_map_put_integer(&planner->shared_by_form, (uint64_t)value->id << 32 | form,
                               planner->shared.count - 1);
}

bool trv_plan_find_shared(trv_planner *planner, const trv_value *value, uint32_t form,
                          trv_address *out_address) {
    uintptr_t index = 0;
    if (!trv_map_get_integer(&planner->shared_by_form, (uint64_t)value->id << 32 | form, &index)) {
        return false;
    }

    *out_address = planner->shared.items[index];
    trv_schedule_touch(&planner->schedule, out_address->buffer, false);
    return true;
}

trv_status trv_plan_step(trv_planner *planner, trv_step step, const void *arguments,
                         size_t arguments_size) {
    step.label = planner->label;
    step.arguments =
        trv_allocate_copy(&planner->plan->arena.allocator, arguments, 1, arguments_size);
    TRV_TRY(TRV_ALLOCATED(step.arguments));
    return trv_schedule_add_step(&planner->schedule, step);
}

static void destroy_nested(void *plan) {
    trv_plan_destroy(plan);
}

trv_status trv_plan_nested(trv_planner *planner, const trv_function *function, const trv_use *uses,
                           const trv_plan **out_plan) {
    trv_plan *plan = NULL;
    TRV_TRY(trv_plan_create(function, uses, planner->fuse, &plan));
    *out_plan = plan;
    return trv_arena_adopt(&planner->plan->arena, destroy_nested, plan);
}

trv_status trv_plan_result(trv_planner *planner, const trv_node *node, trv_result *out_result) {
    *out_result = (trv_result){0};
    TRV_TRY(trv_plan_output(planner, node->outputs, &out_result->address));

    const trv_block *block = planner->epilogue;
    planner->epilogue = NULL;
    return block ? trv_lower_epilogue(planner, block, out_result) : TRV_OK;
}

static void begin_node(trv_planner *planner, const char *label) {
    planner->label = label;
    trv_schedule_begin_node(&planner->schedule);
}

// Values that never reach memory count against buffer 0, which is never overwritten.
static void count_uses(trv_planner *planner, const trv_node *node) {
    for (size_t i = 0; i < node->dependency_count; i++) {
        buffer_of(planner, node->inputs[i])->pending_uses--;
    }
}

static bool has_work(const trv_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        const trv_type *type = &node->outputs[i].type;
        if (type->storage != TRV_DENSE || trv_type_elements(type) > 0) {
            return true;
        }
    }
    return node->has_effect;
}

static trv_status lower_node(trv_planner *planner, const trv_node *node) {
    begin_node(planner, node->label);
    trv_lowering *lower = trv_find_lowering(node->op);
    trv_status status = TRV_OK;

    if (!has_work(node)) {
        for (size_t i = 0; i < node->output_count; i++) {
            bind_dense(planner, &node->outputs[i], (trv_address){0});
        }
    } else {
        status = lower ? lower(planner, node)
                       : trv_fail(TRV_UNSUPPORTED, "the CPU back end has no kernel for it");
    }

    count_uses(planner, node);
    return trv_annotate(status, "%s%s%s", node->label, node->label[0] ? ": " : "",
                        trv_ops[node->op].name);
}

static trv_status lower_block(trv_planner *planner, const trv_block *block) {
    planner->epilogue = block;
    if (block->anchor) {
        TRV_TRY(lower_node(planner, block->anchor));
    }

    if (planner->epilogue) {
        planner->epilogue = NULL;
        begin_node(planner, block->nodes[block->node_count - 1]->label);
        TRV_TRY(trv_lower_block(planner, block));
    }
    for (size_t i = 0; i < block->node_count; i++) {
        count_uses(planner, block->nodes[i]);
    }
    return TRV_OK;
}

static trv_status bind_inputs(trv_planner *planner, const trv_use *uses) {
    const trv_function *function = planner->plan->function;
    for (size_t i = 0; i < function->input_count; i++) {
        const trv_type *type = &function->inputs[i]->type;
        bool is_donated = uses && uses[i] == TRV_READ_WRITE && type->storage == TRV_DENSE;
        trv_address address = {0};
        TRV_TRY(trv_schedule_add_buffer(&planner->schedule, (trv_buffer){TRV_BUFFER_INPUT, i},
                                        is_donated ? trv_type_bytes(type) : 0, is_donated,
                                        &address.buffer));
        bind_dense(planner, function->inputs[i], address);
    }
    return TRV_OK;
}

// A result that fills a buffer of its own is made in the output, or left in the donated input.
static trv_status bind_output(trv_planner *planner, size_t index) {
    const trv_value *value = planner->plan->function->outputs[index];
    trv_buffer_state *buffer = buffer_of(planner, value);
    trv_buffer where = {TRV_BUFFER_OUTPUT, index};
    planner->plan->output_homes[index] = TRV_NO_INPUT;
    begin_node(planner, "");

    trv_view from = trv_plan_view(planner, value);
    bool is_sparse = value->type.storage == TRV_SPARSE;
    if (!is_sparse && buffer->is_writable && trv_view_is_dense(&from) &&
        buffer->life.size == trv_type_bytes(&value->type)) {
        buffer->is_writable = false;
        if (buffer->where.kind == TRV_BUFFER_INPUT) {
            planner->plan->output_homes[index] = buffer->where.place;
        } else {
            buffer->where = where;
        }
        return TRV_OK;
    }

    trv_view to = trv_view_dense((trv_address){0}, &value->type);
    TRV_TRY(trv_schedule_add_buffer(&planner->schedule, where, 0, false, &to.address.buffer));
    return is_sparse ? trv_plan_sparse_output(planner, value, to.address)
                     : trv_plan_copy(planner, &to, &from);
}

static trv_status plan_function(trv_planner *planner, const trv_use *uses) {
    trv_plan *plan = planner->plan;
    const trv_function *function = plan->function;
    trv_block **block_of = NULL;
    trv_address nowhere;
    TRV_TRY(TRV_NEW(&planner->scratch.allocator, planner->views, function->value_count));
    TRV_TRY(TRV_NEW(&plan->arena.allocator, plan->output_homes, function->output_count));
    TRV_TRY(trv_find_blocks(function, planner->fuse, &planner->scratch, &block_of));
    TRV_TRY(trv_plan_constant(planner, plan, &nowhere));
    TRV_TRY(bind_inputs(planner, uses));

    for (size_t i = 0; i < function->node_count; i++) {
        const trv_block *block = block_of[i];
        if (!block) {
            TRV_TRY(lower_node(planner, function->nodes[i]));
        } else if (block->nodes[block->node_count - 1] == function->nodes[i]) {
            TRV_TRY(lower_block(planner, block));
        }
    }

    for (size_t i = 0; i < function->output_count; i++) {
        TRV_TRY(bind_output(planner, i));
    }
    return trv_schedule_finish(&planner->schedule, plan);
}

trv_status trv_plan_create(const trv_function *function, const trv_use *uses, bool fuse,
                           trv_plan **out_plan) {
    *out_plan = NULL;
    const trv_allocator *allocator = &function->runtime->allocator;
    trv_planner planner = {.fuse = fuse,
                           .schedule = {&planner.scratch.allocator},
                           .shared_by_form = {&planner.scratch.allocator}};
    TRV_TRY(TRV_NEW(allocator, planner.plan, 1));
    planner.plan->function = function;
    trv_arena_init(&planner.plan->arena, allocator);
    trv_arena_init(&planner.scratch, allocator);

    trv_status status = plan_function(&planner, uses);
    trv_arena_clear(&planner.scratch);
    if (status) {
        trv_plan_destroy(planner.plan);
        return status;
    }

    *out_plan = planner.plan;
    return TRV_OK;
}
