#include "backends/slots.h"

#include "base/arithmetic.h"

static void note_use(trv_slot_plan *plan, const trv_value *value, size_t step) {
    size_t *slot = &plan->slot_of[value->id];
    *slot = *slot ? *slot : plan->slot_count++;
    plan->last_steps[*slot] = step;
}

trv_status trv_slot_plan_init(trv_slot_plan *plan, const trv_function *graph, trv_arena *arena) {
    *plan = (trv_slot_plan){graph, .slot_count = 1};
    TRV_TRY(TRV_NEW(&arena->allocator, plan->slot_of, graph->value_count));
    TRV_TRY(TRV_NEW(&arena->allocator, plan->last_steps, graph->value_count + 1));
    for (size_t i = 0; i < graph->input_count; i++) {
        note_use(plan, graph->inputs[i], 0);
    }
    return TRV_OK;
}

trv_status trv_slot_plan_add_step(trv_slot_plan *plan, trv_step_ports step, trv_arena *arena) {
    for (size_t i = 0; i < step.input_count; i++) {
        note_use(plan, step.inputs[i], plan->steps.count);
    }
    plan->most_ports = TRV_MAX(plan->most_ports, step.input_count + step.output_count);
    return TRV_ARRAY_PUSH(&arena->allocator, &plan->steps, step);
}

void trv_slot_plan_keep_outputs(trv_slot_plan *plan) {
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        note_use(plan, plan->graph->outputs[i], SIZE_MAX);
    }
}

// One block holds the slots, the ports and the uses.
trv_status trv_slots_create(const trv_slot_plan *plan, trv_slots *out_slots) {
    size_t size = plan->slot_count * sizeof(trv_slot) +
                  plan->most_ports * (sizeof(trv_tensor *) + sizeof(trv_use));
    *out_slots = (trv_slots){plan, trv_allocate(&plan->graph->runtime->allocator, 1, size)};
    TRV_TRY(TRV_ALLOCATED(out_slots->items));
    out_slots->ports = (trv_tensor **)(out_slots->items + plan->slot_count);
    out_slots->uses = (trv_use *)(out_slots->ports + plan->most_ports);
    return TRV_OK;
}

static void clear(trv_slot *slot) {
    trv_tensor_release(slot->host);
    trv_tensor_release(slot->device);
    *slot = (trv_slot){0};
}

void trv_slots_destroy(const trv_slots *slots) {
    for (size_t i = 0; i < slots->plan->slot_count; i++) {
        clear(&slots->items[i]);
    }
    for (size_t i = 0; i < slots->plan->most_ports; i++) {
        trv_tensor_release(slots->ports[i]);
    }
    trv_free(&slots->plan->graph->runtime->allocator, slots->items);
}

void trv_slots_put(const trv_slots *slots, const trv_value *value, trv_tensor *tensor) {
    trv_slot *slot = trv_slots_find(slots, value);
    trv_tensor **side = tensor->memory ? &slot->device : &slot->host;
    trv_tensor_release(*side);
    *side = tensor;
}

// A value may fill several ports, so none is let go before all are filled.
void trv_slots_begin_step(const trv_slots *slots, size_t step, bool is_device) {
    const trv_step_ports *ports = &slots->plan->steps.items[step];
    for (size_t i = 0; i < ports->input_count; i++) {
        const trv_slot *slot = trv_slots_find(slots, ports->inputs[i]);
        bool takes_device = slot->device && (is_device || !slot->host);
        slots->ports[i] = trv_tensor_retain(takes_device ? slot->device : slot->host);
    }

    for (size_t i = 0; i < ports->input_count; i++) {
        if (trv_is_last_use(slots->plan, ports->inputs[i], step)) {
            clear(trv_slots_find(slots, ports->inputs[i]));
        }
    }
}

void trv_slots_end_step(const trv_slots *slots, size_t step) {
    const trv_step_ports *ports = &slots->plan->steps.items[step];
    for (size_t i = 0; i < ports->input_count; i++) {
        trv_tensor_release(slots->ports[i]);
    }
    for (size_t i = 0; i < ports->output_count; i++) {
        trv_slots_put(slots, ports->outputs[i], slots->ports[ports->input_count + i]);
    }
    memset(slots->ports, 0, (ports->input_count + ports->output_count) * sizeof *slots->ports);
}
