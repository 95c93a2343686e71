// One run: host inputs go up, the program runs to its end, and results go where they are bound.
#include "backends/pjrt/plan.h"
#include "base/clock.h"
#include "export/stablehlo/writer.h"

typedef struct call {
    const trv_pjrt_plan *plan;
    trv_pjrt *pjrt;
    trv_tensor *const *inputs;
    size_t input_count;
    trv_tensor **outputs;
    size_t output_count;

    trv_pjrt_buffer **arguments; // The call owns those of host inputs.
    trv_pjrt_buffer **results;   // And these, until it hands them on.
    trv_tensor **made;           // For each output that is not bound.
} call;

static trv_status gather_arguments(call *self) {
    for (size_t i = 0; i < self->input_count; i++) {
        const trv_tensor *input = self->inputs[i];
        trv_status status = input->memory
                                ? trv_pjrt_tensor_get(input, &self->arguments[i])
                                : trv_pjrt_buffer_upload(self->pjrt, &input->type, input->data,
                                                         &self->arguments[i]);
        TRV_TRY(trv_annotate(status, "input %zu", i));
    }

    for (size_t i = 0; i < self->plan->weights.count; i++) {
        self->arguments[self->input_count + i] = self->plan->weights.items[i]->buffer;
    }
    return TRV_OK;
}

// Before the run, so that no result is lost for want of memory.
static trv_status make_outputs(call *self) {
    for (size_t i = 0; i < self->output_count; i++) {
        if (!self->outputs[i]) {
            TRV_TRY(trv_pjrt_tensor_create(self->pjrt, &self->plan->function->output_ports[i].type,
                                           &self->made[i]));
        }
    }
    return TRV_OK;
}

static trv_status execute(call *self) {
    trv_pjrt_event *done = NULL;
    trv_pjrt_ExecuteOptions options = TRV_PJRT_NEW(ExecuteOptions, );
    trv_pjrt_LoadedExecutable_Execute_Args run = TRV_PJRT_NEW(
        LoadedExecutable_Execute_Args, .executable = self->plan->executable, .options = &options,
        .argument_lists = (trv_pjrt_buffer *const *const *)&self->arguments, .num_devices = 1,
        .num_args = self->input_count + self->plan->weights.count, .output_lists = &self->results,
        .device_complete_events = &done);
    trv_status status = trv_pjrt_call(self->pjrt->api, TRV_PJRT_LoadedExecutable_Execute, &run);
    if (!status) {
        status = trv_pjrt_await(self->pjrt->api, done);
    }

    for (size_t i = 0; i < self->input_count; i++) {
        if (self->inputs[i]->memory && self->plan->aliases[i] != TRV_NO_ALIAS) {
            trv_pjrt_tensor_settle(self->inputs[i]);
        }
    }
    return status;
}

static trv_status deliver_results(call *self) {
    for (size_t i = 0; i < self->output_count; i++) {
        const trv_tensor *bound = self->outputs[i];
        if (bound && !bound->memory) {
            TRV_TRY(
                trv_pjrt_buffer_download(self->pjrt, self->results[i], &bound->type, bound->data));
        }
    }

    for (size_t i = 0; i < self->output_count; i++) {
        self->outputs[i] = self->outputs[i] ? self->outputs[i] : trv_tensor_retain(self->made[i]);
        if (self->outputs[i]->memory) {
            trv_pjrt_tensor_set(self->outputs[i], self->results[i]);
            self->results[i] = NULL;
        }
    }
    return TRV_OK;
}

// To a profile, the whole program is one kernel.
static trv_status perform(call *self, const trv_run_options *options) {
    TRV_TRY(gather_arguments(self));
    TRV_TRY(make_outputs(self));

    trv_kernel_report report = {"pjrt", "", trv_clock_seconds()};
    TRV_TRY(execute(self));
    if (options->kernel_ran) {
        report.end = trv_clock_seconds();
        options->kernel_ran(options->user, &report);
    }
    return deliver_results(self);
}

static void clean_up(const call *self) {
    for (size_t i = 0; i < self->input_count; i++) {
        trv_pjrt_buffer_destroy(self->pjrt, self->inputs[i]->memory ? NULL : self->arguments[i]);
    }
    for (size_t i = 0; i < self->output_count; i++) {
        trv_pjrt_buffer_destroy(self->pjrt, self->results[i]);
        trv_tensor_release(self->made[i]);
    }
}

trv_status trv_pjrt_plan_run(trv_backend *backend, const trv_backend_plan *made,
                             trv_tensor *const *inputs, trv_tensor **outputs,
                             const trv_run_options *options) {
    const trv_pjrt_plan *plan = (const trv_pjrt_plan *)made;
    call self = {plan,    plan->pjrt,
                 inputs,  plan->function->input_count,
                 outputs, plan->function->output_count};

    const trv_allocator *allocator = &backend->runtime->allocator;
    size_t argument_count = self.input_count + plan->weights.count;
    TRV_TRY(TRV_NEW(allocator, self.arguments, argument_count + self.output_count));
    self.results = self.arguments + argument_count;

    trv_status status = TRV_NEW(allocator, self.made, self.output_count);
    if (!status) {
        status = perform(&self, options);
        clean_up(&self);
    }
    trv_free(allocator, self.made);
    trv_free(allocator, self.arguments);
    return status;
}
