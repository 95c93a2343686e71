// Runs a plan, and lists one.
#include "backends/cpu/plan.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "backends/cpu/sparse.h"
#include "base/arithmetic.h"
#include "base/clock.h"

enum {
    MOST_RANGES = 16,

    // A task's step is found by counting through the steps, so a wider wave runs in parts.
    MOST_STEPS_AT_ONCE = 64,
};

// A sanitizer does not see a kernel stray within a run's one block of memory. So a build for
// fuzzing gives each buffer, and each task's scratch, a block of its own.
#if defined(TRV_FUZZED)
#define SET_APART(place, size) trv_allocate_aligned(&trv_system_allocator, 1, size)
#define GIVE_BACK(place) trv_free(&trv_system_allocator, place)
#else
#define SET_APART(place, size) (place)
#define GIVE_BACK(place) (void)(place)
#endif

typedef struct range {
    alignas(TRV_ALIGNMENT) atomic_size_t next;
    size_t end;
} range;

// A worker takes tasks from a range of its own, and from the others' when that is used up. It then
// mostly reads what it wrote in the wave before, which is still in its cache.
typedef struct wave {
    const trv_frame *frame;
    const trv_step *steps;
    size_t range_count; // 0 to take the tasks in the pool's order.
    range ranges[MOST_RANGES];
} wave;

static void cut_ranges(wave *self, size_t task_count) {
    size_t count = TRV_MIN(trv_pool_thread_count(self->frame->runtime->pool), MOST_RANGES);
    for (size_t i = 0; i < count; i++) {
        atomic_init(&self->ranges[i].next, i * task_count / count);
        self->ranges[i].end = (i + 1) * task_count / count;
    }
    self->range_count = count;
}

// There are as many calls as tasks, so some range has one left.
static size_t claim_task(wave *self, size_t worker) {
    for (size_t i = worker;; i++) {
        range *from = &self->ranges[i % self->range_count];
        size_t task = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
        if (task < from->end) {
            return task;
        }
    }
}

// The tasks of a wave's steps are numbered one after another.
static void run_wave_task(void *context, size_t task, size_t worker) {
    wave *self = context;
    task = self->range_count > 0 ? claim_task(self, worker) : task;
    const trv_step *step = self->steps;
    for (; task >= step->task_count; step++) {
        task -= step->task_count;
    }
    void *scratch = SET_APART(trv_frame_scratch(self->frame, worker), step->scratch_size);
    step->run_task(step->arguments, self->frame, task, scratch);
    GIVE_BACK(scratch);
}

static trv_status poll_caller(const trv_run_options *options) {
    return options && options->poll ? options->poll(options->user) : TRV_OK;
}

static trv_status run_wave(const trv_frame *frame, const trv_step *steps, size_t step_count) {
    TRV_TRY(poll_caller(frame->options));
    if (steps->run) {
        trv_status status = steps->run(steps->arguments, frame);
        return status && steps->label[0] ? trv_annotate(status, "%s", steps->label) : status;
    }

    size_t task_count = 0;
    bool is_worth_threads = false;
    for (size_t i = 0; i < step_count; i++) {
        task_count += steps[i].task_count;
        is_worth_threads |= steps[i].task_count > 1;
    }

    wave self; // Its ranges are left unset, for the sake of small plans.
    self.frame = frame;
    self.steps = steps;
    self.range_count = 0;
    if (is_worth_threads) {
        cut_ranges(&self, task_count);
        trv_pool_run(frame->runtime->pool, task_count, run_wave_task, &self);
    } else {
        for (size_t task = 0; task < task_count; task++) {
            run_wave_task(&self, task, 0);
        }
    }
    return TRV_OK;
}

static trv_status run_waves(const trv_plan *plan, const trv_frame *frame) {
    for (size_t start = 0, end = 0; start < plan->step_count; start = end) {
        size_t last = TRV_MIN(plan->step_count, start + MOST_STEPS_AT_ONCE);
        while (end < last && plan->steps[end].wave == plan->steps[start].wave) {
            end++;
        }
        TRV_TRY(run_wave(frame, &plan->steps[start], end - start));
    }
    return TRV_OK;
}

// One step at a time, so that each has a time of its own.
static trv_status run_observed(const trv_plan *plan, const trv_frame *frame) {
    for (size_t i = 0; i < plan->step_count; i++) {
        const trv_step *step = &plan->steps[i];
        trv_kernel_report report = {step->name, step->label, trv_clock_seconds(),
                                    0,          step->bytes, step->operations};
        TRV_TRY(run_wave(frame, step, 1));
        report.end = trv_clock_seconds();
        if (step->recount) {
            step->recount(step->arguments, frame, &report);
        }
        frame->options->kernel_ran(frame->options->user, &report);
    }
    return TRV_OK;
}

trv_status trv_plan_run(const trv_plan *plan, void *const *inputs, void *const *outputs,
                        void *memory, const trv_run_options *options) {
    // The body of a loop may have no step at all.
    TRV_TRY(plan->step_count == 0 ? poll_caller(options) : TRV_OK);

    char **buffers = memory;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        uintptr_t place = plan->buffers[i].place;
        switch (plan->buffers[i].kind) {
        case TRV_BUFFER_ARENA:
            buffers[i] = SET_APART((char *)memory + place, plan->buffers[i].size);
            break;
        case TRV_BUFFER_CONSTANT:
            buffers[i] = (char *)place;
            break;
        case TRV_BUFFER_INPUT:
            buffers[i] = inputs[place];
            break;
        case TRV_BUFFER_OUTPUT:
            buffers[i] = outputs[place];
            break;
        }
    }

    trv_tensor *sparse_results = NULL;
    trv_frame frame = {
        plan->function->runtime, options,        buffers, (char *)memory + plan->scratch_offset,
        plan->scratch_pitch,     &sparse_results};
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status =
        options && options->kernel_ran ? run_observed(plan, &frame) : run_waves(plan, &frame);
    trv_float_mode_leave(host_mode);
    trv_sparse_results_release(sparse_results);
    for (size_t i = 0; i < plan->buffer_count; i++) {
        GIVE_BACK(plan->buffers[i].kind == TRV_BUFFER_ARENA ? buffers[i] : NULL);
    }
    return status;
}

void trv_plan_write(const trv_plan *plan, trv_writer *writer) {
    size_t waves = plan->step_count > 0 ? plan->steps[plan->step_count - 1].wave + 1 : 0;
    trv_write_format(writer, "%zu kernels in %zu waves, %zu bytes of working memory\n",
                     plan->step_count, waves, plan->memory_size);
    trv_write_text(writer, plan->step_count > 0 ? " wave  tasks       bytes  kernel\n" : "");

    for (size_t i = 0; i < plan->step_count; i++) {
        const trv_step *step = &plan->steps[i];
        trv_write_format(writer, "%5zu %6zu %11llu  %s%s%s\n", step->wave,
                         step->run ? 1 : step->task_count, (unsigned long long)step->bytes,
                         step->name, step->label[0] ? "  // " : "", step->label);
    }
}

void trv_plan_destroy(trv_plan *plan) {
    if (plan) {
        trv_arena_clear(&plan->arena);
        trv_free(plan->arena.parent, plan);
    }
}
