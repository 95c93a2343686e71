// A bound output may be an input too. Unless the plan updates that input in place, the result is
// staged in the workspace, and copied over the input once nothing reads it any more.
#include "backends/cpu/call.h"

#include "base/arithmetic.h"
#include "tensor/overlap.h"

typedef struct call {
    const trv_plan *plan;
    trv_tensor *const *inputs;
    size_t input_count;
    trv_tensor **outputs;
    size_t output_count;

    // In the workspace, behind the plan's memory.
    void **input_data;
    void **output_data; // Where each result first goes.
    trv_tensor **made;  // For each output that is not bound.
    trv_overlap_index input_index;
    trv_overlap_index output_index;
    char *staging;
} call;

static trv_tensor *home_of(const call *self, size_t output) {
    size_t home = self->plan->output_homes[output];
    return home == TRV_NO_INPUT ? NULL : self->inputs[home];
}

static size_t staging_size(const call *self, size_t output) {
    const trv_tensor *bound = self->outputs[output];
    const trv_tensor *home = home_of(self, output);
    bool is_staged = bound && !(home && home->data == bound->data) &&
                     trv_overlap_count(&self->input_index, bound) > 0;
    return is_staged ? trv_round_up(bound->size, TRV_ALIGNMENT) : 0;
}

// Only bound outputs are looked for among the inputs, and only the others' homes among those.
static void index_tensors(call *self, uintptr_t *words, size_t input_words) {
    size_t bound = 0;
    for (size_t i = 0; i < self->output_count; i++) {
        bound += self->outputs[i] != NULL;
    }

    self->input_index = trv_overlap_index_of(self->inputs, bound ? self->input_count : 0, words);
    self->output_index = trv_overlap_index_of(
        self->outputs, bound < self->output_count ? self->output_count : 0, words + input_words);
}

static trv_status lay_out(call *self, trv_workspace *workspace, size_t staged) {
    size_t input_words = trv_overlap_index_words(self->input_count);
    size_t words = self->input_count + 2 * self->output_count + input_words +
                   trv_overlap_index_words(self->output_count);
    size_t lists = trv_round_up(self->plan->memory_size, TRV_ALIGNMENT);
    size_t staging = lists + trv_round_up(words * sizeof(void *), TRV_ALIGNMENT);
    size_t size = staging + staged;
    if (size > workspace->size) {
        const trv_allocator *allocator = &self->plan->function->runtime->allocator;
        trv_free(allocator, workspace->memory);
        workspace->memory = trv_allocate_aligned(allocator, 1, size);
        workspace->size = workspace->memory ? size : 0;
        TRV_REQUIRE(workspace->memory, TRV_OUT_OF_MEMORY,
                    "out of memory for the %zu bytes that the run needs", size);
        trv_prefer_huge_pages(allocator, workspace->memory, size);
    }

    self->input_data = (void **)(workspace->memory + lists);
    self->output_data = self->input_data + self->input_count;
    self->made = (trv_tensor **)(self->output_data + self->output_count);
    self->staging = workspace->memory + staging;
    memset(self->made, 0, self->output_count * sizeof(trv_tensor *));
    index_tensors(self, (uintptr_t *)(self->made + self->output_count), input_words);
    return TRV_OK;
}

// What must be staged is known only once the indices are there, which lie in the workspace too.
static trv_status prepare_workspace(call *self, trv_workspace *workspace) {
    TRV_TRY(lay_out(self, workspace, 0));
    size_t staged = 0;
    for (size_t i = 0; i < self->output_count; i++) {
        staged += staging_size(self, i);
    }

    size_t room = workspace->size - (size_t)(self->staging - workspace->memory);
    return staged > room ? lay_out(self, workspace, staged) : TRV_OK;
}

// A result that is left in a donated input is handed over as it lies, unless a bound output is
// about to be written there.
static trv_status make_output(call *self, size_t index) {
    const trv_function *function = self->plan->function;
    const trv_type *type = &function->outputs[index]->type;
    trv_tensor *home = home_of(self, index);
    if (!home || trv_overlap_count(&self->output_index, home) > 0) {
        return trv_tensor_allocate(function->runtime, type, &self->made[index]);
    }
    if (!trv_type_equal(type, &home->type)) {
        return trv_tensor_alias(home, type, 0, &self->made[index]);
    }

    self->made[index] = trv_tensor_retain(home);
    return TRV_OK;
}

static trv_status place_outputs(call *self) {
    for (size_t i = 0; i < self->output_count; i++) {
        size_t staged = staging_size(self, i);
        if (self->outputs[i]) {
            self->output_data[i] = staged > 0 ? self->staging : self->outputs[i]->data;
            self->staging += staged;
        } else if (self->plan->function->outputs[i]->type.storage == TRV_SPARSE) {
            self->output_data[i] = &self->made[i]; // The run makes the tensor.
        } else {
            TRV_TRY(make_output(self, i));
            self->output_data[i] = self->made[i]->data;
        }
    }
    return TRV_OK;
}

static void deliver_outputs(const call *self) {
    for (size_t i = 0; i < self->output_count; i++) {
        const trv_tensor *home = home_of(self, i);
        if (home && home->data != self->output_data[i]) {
            memcpy(self->output_data[i], home->data, home->size);
        }
    }

    for (size_t i = 0; i < self->output_count; i++) {
        if (!self->outputs[i]) {
            self->outputs[i] = self->made[i];
        } else if (self->outputs[i]->data != self->output_data[i]) {
            memcpy(self->outputs[i]->data, self->output_data[i], self->outputs[i]->size);
        }
    }
}

trv_status trv_plan_call(const trv_plan *plan, trv_workspace *workspace, trv_tensor *const *inputs,
                         trv_tensor **outputs, const trv_run_options *options) {
    call self = {plan, inputs, plan->function->input_count, outputs, plan->function->output_count};
    TRV_TRY(prepare_workspace(&self, workspace));
    for (size_t i = 0; i < self.input_count; i++) {
        self.input_data[i] = inputs[i]->data;
    }

    trv_status status = place_outputs(&self);
    if (!status) {
        status = trv_plan_run(plan, self.input_data, self.output_data, workspace->memory, options);
    }
    if (!status) {
        deliver_outputs(&self);
    }

    for (size_t i = 0; status && i < self.output_count; i++) {
        trv_tensor_release(self.made[i]);
    }
    return status;
}
