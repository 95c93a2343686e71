// A plan: a flat list of kernel calls over one block of memory.
//
// Steps are grouped in waves. Those of one wave do not depend on each other, so their tasks share
// one parallel loop and one barrier.
#ifndef TRV_BACKENDS_CPU_PLAN_H
#define TRV_BACKENDS_CPU_PLAN_H

#include <trivet/session.h>

#include "ir/function.h"

// A place in one of the plan's buffers. Where a buffer lies is known only during a run.
typedef struct trv_address {
    size_t buffer;
    size_t offset;
} trv_address;

// One run of a plan.
typedef struct trv_frame {
    trv_runtime *runtime;
    const trv_run_options *options;
    char *const *buffers;
    char *scratch;
    size_t scratch_pitch;
    trv_tensor **sparse_results; // See sparse.h.
} trv_frame;

static inline void *trv_frame_at(const trv_frame *frame, trv_address address) {
    return frame->buffers[address.buffer] + address.offset;
}

// A worker's own memory: aligned, as large as the step asked, and not kept between steps.
static inline void *trv_frame_scratch(const trv_frame *frame, size_t worker) {
    return frame->scratch + worker * frame->scratch_pitch;
}

// A step has either `run_task` or `run`.
typedef struct trv_step {
    const char *name; // Of the kernel, for listings and profiles.

    // Called for each task below `task_count`. A wave runs inline unless a step has several, so a
    // task should be worth a few microseconds. No result may depend on the thread count.
    void (*run_task)(const void *arguments, const trv_frame *frame, size_t task, void *scratch);
    size_t task_count;

    // For work that can fail, has an effect, or splits itself by what it finds. It has a wave of
    // its own, keeps its order among such steps, and may start loops on the runtime's pool.
    trv_status (*run)(const void *arguments, const trv_frame *frame);

    size_t scratch_size;

    // Estimates, for profiles. Where they depend on the data, `recount` gives them after the run.
    uint64_t bytes;
    uint64_t operations;
    void (*recount)(const void *arguments, const trv_frame *frame, trv_kernel_report *report);

    // Set by the planner.
    const void *arguments;
    const char *label;
    size_t wave;
} trv_step;

typedef enum trv_buffer_kind {
    TRV_BUFFER_ARENA,    // `place` is an offset in the run's memory.
    TRV_BUFFER_CONSTANT, // `place` is an address.
    TRV_BUFFER_INPUT,    // `place` is an index.
    TRV_BUFFER_OUTPUT,
} trv_buffer_kind;

typedef struct trv_buffer {
    trv_buffer_kind kind;
    uintptr_t place;
    size_t size; // Of one in the arena.
} trv_buffer;

#define TRV_NO_INPUT SIZE_MAX

typedef struct trv_plan {
    trv_arena arena;
    const trv_function *function;

    trv_step *steps;
    size_t step_count;
    trv_buffer *buffers;
    size_t buffer_count;

    // For each output, the donated input in whose memory it is left, or TRV_NO_INPUT.
    size_t *output_homes;

    // A run's memory:  | buffer pointers | each worker's scratch | arena buffers |
    size_t scratch_offset;
    size_t scratch_pitch;
    size_t memory_size;
} trv_plan;

// `function` has no symbols, and outlives the plan. `uses` may be NULL for all TRV_READ_ONLY.
TRV_MUST_USE trv_status trv_plan_create(const trv_function *function, const trv_use *uses,
                                        bool fuse, trv_plan **out_plan);
void trv_plan_destroy(trv_plan *plan);

// Inputs and outputs are the tensors' `data`; an output that has a home is not used. `memory` is
// aligned and has the plan's memory_size. Allocates nothing.
TRV_MUST_USE trv_status trv_plan_run(const trv_plan *plan, void *const *inputs,
                                     void *const *outputs, void *memory,
                                     const trv_run_options *options);

void trv_plan_write(const trv_plan *plan, trv_writer *writer);

#endif
