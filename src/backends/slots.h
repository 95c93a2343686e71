// The tensors of a run that goes in steps, each a call with tensors of its own: the stages of a
// function whose shapes depend on data, or the segments of a split one.
//
// A value that passes between steps has a slot, which lets go of it at its last use. A step's ports
// then hold the only reference, so its memory can be reused.
#ifndef TRV_BACKENDS_SLOTS_H
#define TRV_BACKENDS_SLOTS_H

#include <trivet/session.h>

#include "ir/function.h"

// The values that a step takes and gives.
typedef struct trv_step_ports {
    const trv_value *const *inputs;
    size_t input_count;
    const trv_value *const *outputs;
    size_t output_count;
} trv_step_ports;

typedef struct trv_slot_plan {
    const trv_function *graph;
    TRV_ARRAY(trv_step_ports) steps;
    size_t *slot_of; // By value id. Slot 0 is for those that nothing uses, and input i has i + 1.
    size_t slot_count;
    size_t *last_steps; // By slot: the last that uses it, or SIZE_MAX if it is kept.
    size_t most_ports;  // Of any one step.
} trv_slot_plan;

// The plan borrows the graph and the steps' lists, and lasts until the arena is cleared.
TRV_MUST_USE trv_status trv_slot_plan_init(trv_slot_plan *plan, const trv_function *graph,
                                           trv_arena *arena);
TRV_MUST_USE trv_status trv_slot_plan_add_step(trv_slot_plan *plan, trv_step_ports step,
                                               trv_arena *arena);

// After the last step is added: keeps the graph's outputs to the end of a run.
void trv_slot_plan_keep_outputs(trv_slot_plan *plan);

static inline bool trv_is_last_use(const trv_slot_plan *plan, const trv_value *value, size_t step) {
    return plan->last_steps[plan->slot_of[value->id]] == step;
}

// A value's references on each side. Either may be NULL.
typedef struct trv_slot {
    trv_tensor *host;
    trv_tensor *device;
} trv_slot;

typedef struct trv_slots {
    const trv_slot_plan *plan;
    trv_slot *items;
    trv_tensor **ports; // References: the inputs of the step under way, and then its outputs.
    trv_use *uses;      // Room for one for each of those inputs.
} trv_slots;

TRV_MUST_USE trv_status trv_slots_create(const trv_slot_plan *plan, trv_slots *out_slots);

// Releases whatever the slots and the ports still hold.
void trv_slots_destroy(const trv_slots *slots);

static inline trv_slot *trv_slots_find(const trv_slots *slots, const trv_value *value) {
    return &slots->items[slots->plan->slot_of[value->id]];
}

// Takes over the reference, for the side on which the tensor lies.
void trv_slots_put(const trv_slots *slots, const trv_value *value, trv_tensor *tensor);

// Fills the step's input ports, from the side named for a value that is on both.
void trv_slots_begin_step(const trv_slots *slots, size_t step, bool is_device);

// Moves the step's results from its ports to their slots, and empties the ports.
void trv_slots_end_step(const trv_slots *slots, size_t step);

#endif
