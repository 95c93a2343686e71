// A run keeps a tensor for each value between stages, and lets it go after its last use. Tensors
// that nothing else refers to are donated then, so a loop's values are still updated in place.
#include "runtime/staged.h"

#include "base/arithmetic.h"
#include "ir/shape.h"
#include "passes/stages.h"

typedef struct step {
    trv_stage stage;
    const trv_value *const *inputs;
    size_t input_count;

    trv_plan_cache *plans; // For a cut.
    trv_staged *regions;   // For a pause.
} step;

struct trv_staged {
    const trv_function *function;
    step *steps;
    size_t step_count;
    size_t *last_steps; // By value id: the last step that takes it.
    size_t most_ports;
};

// ---- Making ----

static trv_status init_staged(trv_staged *self, const trv_function *function, trv_stage_list stages,
                              const trv_plan_cache *pattern, trv_arena *arena);

static void destroy_plans(void *plans) {
    trv_plan_cache_destroy(plans);
}

static trv_status init_cut(step *self, const trv_plan_cache *pattern, trv_arena *arena) {
    self->inputs = self->stage.cut.inputs;
    self->input_count = self->stage.cut.function->input_count;
    TRV_TRY(TRV_NEW(&arena->allocator, self->plans, 1));
    *self->plans = (trv_plan_cache){pattern->backend, pattern->options, PTHREAD_MUTEX_INITIALIZER};
    return trv_arena_adopt(arena, destroy_plans, self->plans);
}

// A region without a pause of its own is one stage.
static trv_status init_pause(step *self, const trv_plan_cache *pattern, trv_arena *arena) {
    const trv_node *node = self->stage.pause;
    self->inputs = (const trv_value *const *)node->inputs;
    self->input_count = node->dependency_count;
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

static trv_status init_staged(trv_staged *self, const trv_function *function, trv_stage_list stages,
                              const trv_plan_cache *pattern, trv_arena *arena) {
    *self = (trv_staged){function, .step_count = stages.count};
    TRV_TRY(TRV_NEW(&arena->allocator, self->steps, stages.count));
    TRV_TRY(TRV_NEW(&arena->allocator, self->last_steps, function->value_count));

    for (size_t i = 0; i < stages.count; i++) {
        step *next = &self->steps[i];
        const trv_node *pause = stages.items[i].pause;
        next->stage = stages.items[i];
        TRV_TRY((pause ? init_pause : init_cut)(next, pattern, arena));
        for (size_t k = 0; k < next->input_count; k++) {
            self->last_steps[next->inputs[k]->id] = i;
        }

        size_t outputs = pause ? pause->output_count : next->stage.cut.function->output_count;
        self->most_ports = TRV_MAX(self->most_ports, next->input_count + outputs);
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
    trv_tensor **tensors; // By value id.
    trv_tensor **ports;   // The inputs of the step under way, and then its outputs.
    trv_use *uses;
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
    TRV_TRY(read_integer(self->ports[0], &dim));
    TRV_EXPECT(dim >= 0, "a dimension cannot be %lld", (long long)dim);
    return trv_tensor_create(self->staged->function->runtime, TRV_TYPE(TRV_BOOL, dim, 0), NULL, 0,
                             outputs);
}

static trv_tensor *const *captures_of(const call *self, const trv_node *node, size_t region) {
    return self->ports + (node->regions[region].captures - node->inputs);
}

static trv_status run_case(const call *self, const step *pause, trv_tensor **outputs) {
    const trv_node *node = pause->stage.pause;
    int64_t index = 0;
    TRV_TRY(read_integer(self->ports[0], &index));

    size_t branch = TRV_MIN((uint64_t)index, node->region_count - 1);
    return run_with(&pause->regions[branch], NULL, 0, captures_of(self, node, branch), outputs,
                    self->options);
}

// `spare` has room for the carried values.
static trv_status test_condition(const call *self, const step *pause, trv_tensor **spare,
                                 int64_t *out_goes_on) {
    const trv_node *node = pause->stage.pause;
    for (size_t i = 0; i < node->input_count; i++) {
        spare[i] = trv_tensor_retain(self->ports[i]);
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
    trv_tensor **carried = self->ports;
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
        trv_tensor *input = self->ports[i];
        TRV_TRY(trv_function_check_input(function, i, &input->type));
        bool is_donated = trv_tensor_data(input) && trv_tensor_is_exclusive(input);
        self->uses[i] = is_donated ? TRV_READ_WRITE : TRV_READ_ONLY;
    }

    trv_run_options options = *self->options;
    options.uses = self->uses;
    trv_cached_plan *cached = NULL;
    TRV_TRY(trv_plan_cache_get(cut->plans, function, self->ports, self->uses, &cached));
    trv_status status = trv_cached_plan_run(cached, self->ports, outputs, &options);
    trv_cached_plan_release(cached);
    return status;
}

// The ports take over the references that no later step needs.
static void gather_inputs(const call *self, size_t index) {
    const step *next = &self->staged->steps[index];
    for (size_t i = 0; i < next->input_count; i++) {
        self->ports[i] = trv_tensor_retain(self->tensors[next->inputs[i]->id]);
    }
    for (size_t i = 0; i < next->input_count; i++) {
        size_t id = next->inputs[i]->id;
        if (self->staged->last_steps[id] == index) {
            move_tensor(&self->tensors[id], &(trv_tensor *){NULL});
        }
    }
}

static trv_status run_inner_step(const call *self, const step *next) {
    const trv_node *pause = next->stage.pause;
    trv_tensor **results = self->ports + next->input_count;
    TRV_TRY(pause ? run_pause(self, next, results) : run_cut(self, next, results));

    size_t count = pause ? pause->output_count : next->stage.cut.function->output_count;
    for (size_t i = 0; i < count; i++) {
        const trv_value *value = pause ? &pause->outputs[i] : next->stage.cut.outputs[i];
        move_tensor(&self->tensors[value->id], &results[i]);
    }
    for (size_t i = 0; i < next->input_count; i++) {
        move_tensor(&self->ports[i], &(trv_tensor *){NULL});
    }
    return TRV_OK;
}

static trv_status run_steps(const call *self, trv_tensor **outputs) {
    size_t last = self->staged->step_count - 1;
    for (size_t i = 0; i < last; i++) {
        gather_inputs(self, i);
        TRV_TRY(run_inner_step(self, &self->staged->steps[i]));
    }

    gather_inputs(self, last);
    return run_cut(self, &self->staged->steps[last], outputs);
}

// The function's inputs are the arguments, whose references it takes over, and then those lent.
static trv_status run_with(const trv_staged *staged, trv_tensor **arguments, size_t argument_count,
                           trv_tensor *const *lent, trv_tensor **outputs,
                           const trv_run_options *options) {
    const trv_function *function = staged->function;
    const trv_allocator *allocator = &function->runtime->allocator;
    size_t count = function->value_count + staged->most_ports;
    call self = {staged, options};
    self.tensors = trv_allocate(allocator, count, sizeof(trv_tensor *) + sizeof(trv_use));
    TRV_TRY(TRV_ALLOCATED(self.tensors));
    self.ports = self.tensors + function->value_count;
    self.uses = (trv_use *)(self.tensors + count);

    for (size_t i = 0; i < function->input_count; i++) {
        trv_tensor *own = i < argument_count ? NULL : trv_tensor_retain(lent[i - argument_count]);
        move_tensor(&self.tensors[function->inputs[i]->id], own ? &own : &arguments[i]);
    }
    trv_status status = run_steps(&self, outputs);

    for (size_t i = 0; i < count; i++) {
        trv_tensor_release(self.tensors[i]);
    }
    trv_free(allocator, self.tensors);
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

    const trv_function *function = staged->function;
    trv_tensor **by_id = NULL;
    TRV_TRY(
        TRV_NEW(&function->runtime->allocator, by_id, function->value_count + first->input_count));
    trv_tensor **taken = by_id + function->value_count;
    for (size_t i = 0; i < function->input_count; i++) {
        by_id[function->inputs[i]->id] = inputs[i];
    }
    for (size_t i = 0; i < first->input_count; i++) {
        taken[i] = by_id[first->inputs[i]->id];
    }

    trv_status status =
        trv_plan_cache_get(first->plans, first->stage.cut.function, taken, NULL, out_plan);
    trv_free(&function->runtime->allocator, by_id);
    return status;
}
