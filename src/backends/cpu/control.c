// Lowers loops, branches and custom ops: the steps that call something else with lists of pointers.
//
// Those lists change from run to run, so they lie in a temporary, as does a nested plan's memory.
#include "ir/ops/control.h"
#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"

// Buffers, and the list in which a run finds their pointers.
typedef struct buffer_list {
    trv_address *addresses;
    size_t count;
    trv_address pointers;
} buffer_list;

static trv_status start_list(trv_planner *planner, size_t count, buffer_list *out_list) {
    out_list->count = count;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, out_list->addresses, count));
    return trv_plan_temporary(planner, count * sizeof(void *), &out_list->pointers);
}

// Leaves the first `skipped` entries for the caller to fill.
static trv_status list_inputs(trv_planner *planner, size_t skipped, trv_value *const *values,
                              size_t count, buffer_list *out_list) {
    TRV_TRY(start_list(planner, skipped + count, out_list));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_plan_dense(planner, values[i], &out_list->addresses[skipped + i]));
    }
    return TRV_OK;
}

static trv_status list_outputs(trv_planner *planner, const trv_node *node, buffer_list *out_list) {
    TRV_TRY(start_list(planner, node->output_count, out_list));
    for (size_t i = 0; i < node->output_count; i++) {
        TRV_TRY(trv_plan_output(planner, &node->outputs[i], &out_list->addresses[i]));
    }
    return TRV_OK;
}

static void **resolve(const buffer_list *list, const trv_frame *frame) {
    void **pointers = trv_frame_at(frame, list->pointers);
    for (size_t i = 0; i < list->count; i++) {
        pointers[i] = trv_frame_at(frame, list->addresses[i]);
    }
    return pointers;
}

typedef struct region_call {
    const trv_plan *plan;
    buffer_list inputs;
} region_call;

static trv_status plan_region(trv_planner *planner, const trv_region_use *region,
                              const trv_use *uses, region_call *out_call) {
    TRV_TRY(trv_plan_nested(planner, region->function, uses, &out_call->plan));
    return list_inputs(planner, region->argument_count, region->captures, region->capture_count,
                       &out_call->inputs);
}

// The carried values are donated to the body. One that the body does not update in place
// alternates between the loop's result and a spare buffer.
typedef struct while_step {
    region_call condition;
    region_call body;
    buffer_list spares;
    trv_address memory;
} while_step;

static size_t carried_size(const trv_plan *body, size_t index) {
    return trv_type_bytes(&body->function->outputs[index]->type);
}

static void advance(const trv_plan *body, void **carried, void **spares) {
    size_t count = body->function->output_count;
    for (size_t i = 0; i < count; i++) {
        size_t home = body->output_homes[i];
        if (home != i && home != TRV_NO_INPUT) {
            memcpy(spares[i], carried[home], carried_size(body, i));
        }
    }

    for (size_t i = 0; i < count; i++) {
        if (body->output_homes[i] != i) {
            void *next = spares[i];
            spares[i] = carried[i];
            carried[i] = next;
        }
    }
}

static trv_status run_while(const void *arguments, const trv_frame *frame) {
    const while_step *self = arguments;
    void *memory = trv_frame_at(frame, self->memory);
    void **tested = resolve(&self->condition.inputs, frame);
    void **carried = resolve(&self->body.inputs, frame);
    void **spares = resolve(&self->spares, frame);

    // The condition may hold a loop of its own, so it can be cancelled too. It is not reported.
    const trv_run_options *options = frame->options;
    trv_run_options polled = {sizeof polled, .user = options ? options->user : NULL,
                              .poll = options ? options->poll : NULL};
    for (;;) {
        uint8_t goes_on = 0;
        memcpy(tested, carried, self->spares.count * sizeof(void *));
        TRV_TRY(trv_plan_run(self->condition.plan, tested, (void *[]){&goes_on}, memory, &polled));
        if (!goes_on) {
            break;
        }

        TRV_TRY(trv_plan_run(self->body.plan, carried, spares, memory, frame->options));
        advance(self->body.plan, carried, spares);
    }

    for (size_t i = 0; i < self->spares.count; i++) {
        void *result = trv_frame_at(frame, self->body.inputs.addresses[i]);
        if (carried[i] != result) {
            memcpy(result, carried[i], carried_size(self->body.plan, i));
        }
    }
    return TRV_OK;
}

trv_status trv_lower_while(trv_planner *planner, const trv_node *node) {
    trv_use *uses = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, uses,
                    node->regions[1].function->input_count));
    for (size_t i = 0; i < node->input_count; i++) {
        uses[i] = TRV_READ_WRITE;
    }

    while_step self = {0};
    TRV_TRY(plan_region(planner, &node->regions[0], NULL, &self.condition));
    TRV_TRY(plan_region(planner, &node->regions[1], uses, &self.body));
    for (size_t i = 0; i < node->input_count; i++) {
        TRV_TRY(trv_plan_update(planner, node->inputs[i], &node->outputs[i],
                                &self.body.inputs.addresses[i]));
    }

    const trv_plan *body = self.body.plan;
    TRV_TRY(start_list(planner, node->input_count, &self.spares));
    for (size_t i = 0; i < node->input_count; i++) {
        size_t size = body->output_homes[i] == i ? 0 : carried_size(body, i);
        TRV_TRY(trv_plan_temporary(planner, size, &self.spares.addresses[i]));
    }
    TRV_TRY(trv_plan_temporary(
        planner, TRV_MAX(self.condition.plan->memory_size, body->memory_size), &self.memory));
    return trv_plan_step(planner, (trv_step){"while", .run = run_while}, &self, sizeof self);
}

typedef struct case_step {
    trv_address index;
    region_call *branches;
    size_t branch_count;
    buffer_list outputs;
    trv_address memory;
} case_step;

static trv_status run_case(const void *arguments, const trv_frame *frame) {
    const case_step *self = arguments;
    int32_t index = *(const int32_t *)trv_frame_at(frame, self->index);
    const region_call *branch = &self->branches[trv_case_branch(index, self->branch_count)];
    return trv_plan_run(branch->plan, resolve(&branch->inputs, frame),
                        resolve(&self->outputs, frame), trv_frame_at(frame, self->memory),
                        frame->options);
}

trv_status trv_lower_case(trv_planner *planner, const trv_node *node) {
    case_step self = {trv_plan_view(planner, node->inputs[0]).address, NULL, node->region_count};
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, self.branches, self.branch_count));

    size_t memory_size = 0;
    for (size_t i = 0; i < self.branch_count; i++) {
        TRV_TRY(plan_region(planner, &node->regions[i], NULL, &self.branches[i]));
        memory_size = TRV_MAX(memory_size, self.branches[i].plan->memory_size);
    }
    TRV_TRY(list_outputs(planner, node, &self.outputs));
    TRV_TRY(trv_plan_temporary(planner, memory_size, &self.memory));
    return trv_plan_step(planner, (trv_step){"case", .run = run_case}, &self, sizeof self);
}

typedef struct custom_step {
    const trv_custom_op *op;
    trv_custom_call call;
    buffer_list inputs;
    buffer_list outputs;
} custom_step;

static trv_status run_custom(const void *arguments, const trv_frame *frame) {
    const custom_step *self = arguments;
    trv_custom_call call = self->call;
    call.inputs = (const void *const *)resolve(&self->inputs, frame);
    call.outputs = resolve(&self->outputs, frame);
    return trv_annotate(self->op->options.run(&call), "%s", self->op->options.name);
}

trv_status trv_lower_custom(trv_planner *planner, const trv_node *node) {
    trv_type *types = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, types,
                    node->input_count + node->output_count));
    for (size_t i = 0; i < node->output_count; i++) {
        types[node->input_count + i] = node->outputs[i].type;
    }

    custom_step self = {((const trv_custom_attributes *)node->attributes)->op,
                        trv_custom_call_of(node, types)};
    self.call.output_types = types + node->input_count;
    TRV_TRY(list_inputs(planner, 0, node->inputs, node->input_count, &self.inputs));
    TRV_TRY(list_outputs(planner, node, &self.outputs));
    return trv_plan_step(planner, (trv_step){self.op->options.name, .run = run_custom}, &self,
                         sizeof self);
}
