// A stage is donated the tensors that nothing else refers to, so a loop's values are still updated
// in place.
#include "runtime/staged.h"

#include "backends/slots.h"
#include "ir/ops/control.h"
#include "ir/shape.h"
#include "passes/stages.h"

typedef struct step {
    trv_stage stage;

    trv_plan_cache *plans; // For a cut.
    trv_staged *regions;   // For a pause.
} step;

struct trv_staged {
    step *steps;
    trv_slot_plan slots;
};

// ---- Making ----

static trv_status init_staged(trv_staged *self, const trv_function *function, trv_stage_list stages,
                              const trv_plan_cache *pattern, trv_arena *arena);

static void destroy_plans(void *plans) {
    trv_plan_cache_destroy(plans);
}

static trv_status init_cut(step *self, const trv_plan_cache *pattern, trv_arena *arena) {
    TRV_TRY(TRV_NEW(&arena->allocator, self->plans, 1));
    *self->plans = (trv_plan_cache){pattern->backend, pattern->options, PTHREAD_MUTEX_INITIALIZER};
    return trv_arena_adopt(arena, destroy_plans, self->plans);
}

// A region without a pause of its own is one stage.
static trv_status init_pause(step *self, const trv_plan_cache *pattern, trv_arena *arena) {
    const trv_node *node = self->stage.pause;
    TRV_TRY(TRV_NEW(&arena->allocator, self->regions, node->region_count));

    for (size_t i = 0; i < node->region_count; i++) {
        trv_function *function = node->regions[i].function;
        trv_stage whole = {.cut = {function, (const trv_value **)function->inputs}};
        trv_stage_list stages;
        TRV_TRY(trv_find_stages(function, arena, &stages));
        stages = stages.count > 0 ? stages : (trv_stage_list){.items = &whole, .count = 1};
        TRV_TRY(init_staged(&self->regions[i], function, stages, pattern, arena));
    }
    return TRV_OK;
}

// The last stage writes the caller's outputs, and so has none of its own.
static trv_status find_ports(const trv_stage *stage, bool is_last, trv_arena *arena,
                             trv_step_ports *out_ports) {
    const trv_node *pause = stage->pause;
    if (!pause) {
        const trv_function *cut = stage->cut.function;
        *out_ports = (trv_step_ports){stage->cut.inputs, cut->input_count, stage->cut.outputs,
                                      is_last ? 0 : cut->output_count};
        return TRV_OK;
    }

    const trv_value **outputs = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, outputs, pause->output_count));
    for (size_t i = 0; i < pause->output_count; i++) {
        outputs[i] = &pause->outputs[i];
    }
    *out_ports = (trv_step_ports){(const trv_value *const *)pause->inputs, pause->dependency_count,
                                  outputs, pause->output_count};
    return TRV_OK;
}

static trv_status init_staged(trv_staged *self, const trv_function *function, trv_stage_list stages,
                              const trv_plan_cache *pattern, trv_arena *arena) {
    TRV_TRY(TRV_NEW(&arena->allocator, self->steps, stages.count));
    TRV_TRY(trv_slot_plan_init(&self->slots, function, arena));

    for (size_t i = 0; i < stages.count; i++) {
        step *next = &self->steps[i];
        trv_step_ports ports;
        next->stage = stages.items[i];
        TRV_TRY((next->stage.pause ? init_pause : init_cut)(next, pattern, arena));
        TRV_TRY(find_ports(&next->stage, i + 1 == stages.count, arena, &ports));
        TRV_TRY(trv_slot_plan_add_step(&self->slots, ports, arena));
    }
    return TRV_OK;
}

trv_status trv_staged_create(const trv_function *function, const trv_plan_cache *pattern,
                             trv_arena *arena, trv_staged **out_staged) {
    *out_staged = NULL;
    trv_stage_list stages;
    TRV_TRY(trv_find_stages(function, arena, &stages));
    if (stages.count == 0) {
        return TRV_OK;
    }

    TRV_TRY(TRV_NEW(&arena->allocator, *out_staged, 1));
    return init_staged(*out_staged, function, stages, pattern, arena);
}

// ---- Running ----

typedef struct call {
    const trv_staged *staged;
    const trv_run_options *options;
    trv_slots slots;
} call;

static trv_status run_with(const trv_staged *staged, trv_tensor **arguments, size_t argument_count,
                           trv_tensor *const *lent, trv_tensor **outputs,
                           const trv_run_options *options);

// Moves a reference into a place, and leaves NULL where it was.
static void move_tensor(trv_tensor **place, trv_tensor **from) {
    trv_tensor_release(*place);
    *place = *from;
    *from = NULL;
}

static trv_status read_integer(const trv_tensor *scalar, int64_t *out_value) {
    trv_element element;
    TRV_TRY(trv_tensor_read(scalar, &element, trv_dtype_size(scalar->type.dtype)));
    *out_value = trv_element_get_i64(scalar->type.dtype, &element, 0);
    return TRV_OK;
}

static trv_status run_value_to_dim(const call *self, trv_tensor **outputs) {
    int64_t dim = 0;
    TRV_TRY(read_integer(self->slots.ports[0], &dim));
    TRV_EXPECT(dim >= 0, "a dimension cannot be %lld", (long long)dim);
    return trv_tensor_create(self->staged->slots.graph->runtime, TRV_TYPE(TRV_BOOL, dim, 0), NULL,
                             0, outputs);
}

static trv_tensor *const *captures_of(const call *self, const trv_node *node, size_t region) {
    return self->slots.ports + (node->regions[region].captures - node->inputs);
}

static trv_status run_case(const call *self, const step *pause, trv_tensor **outputs) {
    const trv_node *node = pause->stage.pause;
    int64_t index = 0;
    TRV_TRY(read_integer(self->slots.ports[0], &index));

    size_t branch = trv_case_branch(index, node->region_count);
    return run_with(&pause->regions[branch], NULL, 0, captures_of(self, node, branch), outputs,
                    self->options);
}

// `spare` has room for the carried values.
static trv_status test_condition(const call *self, const step *pause, trv_tensor **spare,
                                 int64_t *out_goes_on) {
    const trv_node *node = pause->stage.pause;
    for (size_t i = 0; i < node->input_count; i++) {
        spare[i] = trv_tensor_retain(self->slots.ports[i]);
    }

    trv_tensor *answer = NULL;
    TRV_TRY(run_with(&pause->regions[0], spare, node->input_count, captures_of(self, node, 0),
                     &answer, self->options));
    trv_status status = read_integer(answer, out_goes_on);
    trv_tensor_release(answer);
    return status;
}

static trv_status run_while(const call *self, const step *pause, trv_tensor **outputs) {
    const trv_node *node = pause->stage.pause;
    trv_tensor **carried = self->slots.ports;
    int64_t goes_on = 0;
    TRV_TRY(test_condition(self, pause, outputs, &goes_on));

    while (goes_on) {
        TRV_TRY(run_with(&pause->regions[1], carried, node->input_count, captures_of(self, node, 1),
                         outputs, self->options));
        for (size_t i = 0; i < node->input_count; i++) {
            move_tensor(&carried[i], &outputs[i]);
        }
        TRV_TRY(test_condition(self, pause, outputs, &goes_on));
    }

    for (size_t i = 0; i < node->input_count; i++) {
        move_tensor(&outputs[i], &carried[i]);
    }
    return TRV_OK;
}

static trv_status run_pause(const call *self, const step *pause, trv_tensor **outputs) {
    const trv_node *node = pause->stage.pause;
    trv_status status = node->op == TRV_OP_WHILE  ? run_while(self, pause, outputs)
                        : node->op == TRV_OP_CASE ? run_case(self, pause, outputs)
                                                  : run_value_to_dim(self, outputs);
    return trv_annotate(status, "%s%s%s", node->label, node->label[0] ? ": " : "",
                        trv_ops[node->op].name);
}

// A region's symbols only agree with the types around it, so its inputs are checked like a user's.
static trv_status run_cut(const call *self, const step *cut, trv_tensor **outputs) {
    const trv_function *function = cut->stage.cut.function;
    for (size_t i = 0; i < function->input_count; i++) {
        trv_tensor *input = self->slots.ports[i];
        TRV_TRY(trv_function_check_input(function, i, &input->type));
        bool is_donated = trv_tensor_data(input) && trv_tensor_is_exclusive(input);
        self->slots.uses[i] = is_donated ? TRV_READ_WRITE : TRV_READ_ONLY;
    }

    trv_run_options options = *self->options;
    options.uses = self->slots.uses;
    trv_cached_plan *cached = NULL;
    TRV_TRY(trv_plan_cache_get(cut->plans, function, self->slots.ports, self->slots.uses, &cached));
    trv_status status = trv_cached_plan_run(cached, self->slots.ports, outputs, &options);
    trv_cached_plan_release(cached);
    return status;
}

static trv_status run_steps(const call *self, trv_tensor **outputs) {
    const trv_slot_plan *plan = &self->staged->slots;
    size_t last = plan->steps.count - 1;
    for (size_t i = 0; i < last; i++) {
        const step *next = &self->staged->steps[i];
        trv_tensor **results = self->slots.ports + plan->steps.items[i].input_count;
        trv_slots_begin_step(&self->slots, i, false);
        TRV_TRY((next->stage.pause ? run_pause : run_cut)(self, next, results));
        trv_slots_end_step(&self->slots, i);
    }

    trv_slots_begin_step(&self->slots, last, false);
    return run_cut(self, &self->staged->steps[last], outputs);
}

// The function's inputs are the arguments, whose references it takes over, and then those lent.
static trv_status run_with(const trv_staged *staged, trv_tensor **arguments, size_t argument_count,
                           trv_tensor *const *lent, trv_tensor **outputs,
                           const trv_run_options *options) {
    const trv_function *function = staged->slots.graph;
    call self = {staged, options};
    TRV_TRY(trv_slots_create(&staged->slots, &self.slots));

    for (size_t i = 0; i < argument_count; i++) {
        trv_slots_put(&self.slots, function->inputs[i], arguments[i]);
        arguments[i] = NULL;
    }
    for (size_t i = argument_count; i < function->input_count; i++) {
        trv_slots_put(&self.slots, function->inputs[i],
                      trv_tensor_retain(lent[i - argument_count]));
    }

    trv_status status = run_steps(&self, outputs);
    trv_slots_destroy(&self.slots);
    return status;
}

trv_status trv_staged_run(const trv_staged *staged, trv_tensor *const *inputs, trv_tensor **outputs,
                          const trv_run_options *options) {
    return run_with(staged, NULL, 0, inputs, outputs, options);
}

trv_status trv_staged_first_plan(const trv_staged *staged, trv_tensor *const *inputs,
                                 trv_cached_plan **out_plan) {
    *out_plan = NULL;
    const step *first = staged->steps;
    if (first->stage.pause) {
        return TRV_OK;
    }

    const trv_slot_plan *slots = &staged->slots;
    const trv_allocator *allocator = &slots->graph->runtime->allocator;
    const trv_cut *cut = &first->stage.cut;
    trv_tensor **taken = NULL;
    TRV_TRY(TRV_NEW(allocator, taken, cut->function->input_count));
    for (size_t i = 0; i < cut->function->input_count; i++) {
        taken[i] = inputs[slots->slot_of[cut->inputs[i]->id] - 1];
    }

    trv_status status = trv_plan_cache_get(first->plans, cut->function, taken, NULL, out_plan);
    trv_free(allocator, taken);
    return status;
}
