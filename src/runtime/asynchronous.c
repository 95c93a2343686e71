// An asynchronous run is a synchronous one on the session's worker, whose outputs are handed out
// beforehand as promises. A run depends only on runs started before it, so waits form no cycle.
//
// Where shapes depend on data, no type can be promised, so starting waits for the results.
#include "base/event.h"
#include "base/options.h"
#include "ir/shape.h"
#include "passes/partition.h"
#include "runtime/executable.h"

typedef struct run {
    trv_job job;
    trv_executable *executable;
    trv_course course;
    trv_run_options options;
    trv_event *event;

    size_t input_count;
    size_t output_count;
    trv_tensor **awaited; // The list of a caller who waits, or NULL.
    trv_tensor **promises;
    trv_tensor **results;
    trv_tensor *inputs[]; // And behind them, the two lists above.
} run;

static void destroy_run(run *self) {
    trv_executable *executable = self->executable;
    for (size_t i = 0; i < self->input_count + 2 * self->output_count; i++) {
        trv_tensor_release(self->inputs[i]);
    }
    trv_cached_plan_release(self->course.plan);
    trv_event_release(self->event);
    trv_free(&executable->session->runtime->allocator, self);
    trv_executable_release(executable);
}

// The run lets go of everything before its event ends, so that whoever has waited holds the last
// references, and decides when memory is freed.
static void perform(trv_job *job) {
    run *self = (run *)job;
    trv_status status = trv_executable_follow(self->executable, &self->course, self->inputs,
                                              self->awaited ? self->awaited : self->results,
                                              self->output_count, &self->options);
    for (size_t i = 0; !status && !self->awaited && i < self->output_count; i++) {
        trv_tensor_fulfill(self->promises[i], self->results[i]);
    }

    trv_event *event = trv_event_retain(self->event);
    destroy_run(self);
    trv_event_end(event, status);
    trv_event_release(event);
}

static trv_status set_up(run *self, trv_tensor *const *inputs, trv_worker **out_worker) {
    trv_session *session = self->executable->session;
    TRV_TRY(trv_executable_find_course(self->executable, inputs, self->input_count, &self->options,
                                       &self->course));
    const trv_function *function = self->course.function;
    TRV_EXPECT(self->output_count == function->output_count, "expected %zu outputs, found %zu",
               function->output_count, self->output_count);

    // What the caller lent is gone by the time of the run.
    self->options.function = NULL;
    self->options.uses = self->course.plan ? self->course.plan->uses : NULL;
    for (size_t i = 0; i < self->input_count; i++) {
        self->inputs[i] = trv_tensor_retain(inputs[i]);
    }

    TRV_TRY(trv_session_worker(session, out_worker));
    TRV_TRY(trv_event_create(session->runtime, trv_worker_thread(*out_worker), &self->event));
    TRV_REQUIRE(self->course.plan || !pthread_equal(pthread_self(), trv_worker_thread(*out_worker)),
                TRV_UNSUPPORTED, "a callback cannot start a run whose shapes depend on data");

    for (size_t i = 0; self->course.plan && i < self->output_count; i++) {
        const trv_type *type = &function->output_ports[i].type;
        const trv_device_memory *memory =
            trv_type_can_cross(type) ? session->backend->memory : NULL;
        TRV_TRY(
            trv_tensor_promise(session->runtime, type, memory, self->event, &self->promises[i]));
    }
    return TRV_OK;
}

static trv_status create_run(trv_executable *executable, size_t input_count, size_t output_count,
                             run **out_run) {
    size_t most = SIZE_MAX / 8 / sizeof(trv_tensor *);
    TRV_EXPECT(input_count < most && output_count < most, "the run has too many tensors");
    run *self =
        trv_allocate(&executable->session->runtime->allocator, 1,
                     sizeof *self + (input_count + 2 * output_count) * sizeof(trv_tensor *));
    TRV_TRY(TRV_ALLOCATED(self));

    self->job.perform = perform;
    self->executable = trv_executable_retain(executable);
    self->input_count = input_count;
    self->output_count = output_count;
    self->promises = self->inputs + input_count;
    self->results = self->promises + output_count;
    *out_run = self;
    return TRV_OK;
}

trv_status trv_executable_start(trv_executable *executable, trv_tensor *const *inputs,
                                size_t input_count, trv_tensor **out_outputs, size_t output_count,
                                const trv_run_options *options, trv_event **out_event) {
    if (out_event) {
        *out_event = NULL;
    }
    TRV_REQUIRE_ARGUMENT(out_outputs || output_count == 0);
    for (size_t i = 0; i < output_count; i++) {
        out_outputs[i] = NULL;
    }
    TRV_REQUIRE_ARGUMENT(executable);

    trv_run_options chosen;
    trv_run_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    run *self = NULL;
    TRV_TRY(create_run(executable, input_count, output_count, &self));
    self->options = chosen;
    trv_worker *worker = NULL;
    trv_status status = set_up(self, inputs, &worker);
    if (status) {
        destroy_run(self);
        return status;
    }

    for (size_t i = 0; i < output_count; i++) {
        out_outputs[i] = trv_tensor_retain(self->promises[i]);
    }
    trv_event *event = trv_event_retain(self->event);
    bool waits = self->course.staged != NULL;
    self->awaited = waits ? out_outputs : NULL;
    trv_worker_post(worker, &self->job);

    status = waits ? trv_event_wait(event) : TRV_OK;
    if (out_event && !status) {
        *out_event = trv_event_retain(event);
    }
    trv_event_release(event);
    return status;
}
