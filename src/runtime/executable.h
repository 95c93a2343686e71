// The inside of an executable.
#ifndef TRV_RUNTIME_EXECUTABLE_H
#define TRV_RUNTIME_EXECUTABLE_H

#include "runtime/session.h"
#include "runtime/staged.h"

struct trv_executable {
    trv_refcount references;
    trv_session *session;
    trv_backend *split; // Stands in for the session's back end if that cannot do it all. Or NULL.
    trv_module *module;
    trv_plan_cache plans;
    bool has_collectives; // Among several ranks.

    // The stages of each function whose shapes depend on data, by the function's address.
    trv_map staged;
    trv_arena arena;

    // For the index of a run's inputs, if they are many. Under the lock of `plans`.
    TRV_ARRAY(uintptr_t) index_words;
};

// How a function runs on inputs of certain types: by one plan, or in stages.
typedef struct trv_course {
    const trv_function *function; // With numbers for its symbols, if there is a plan.
    trv_cached_plan *plan;        // The caller releases it.
    const trv_staged *staged;
} trv_course;

// Checks what can be known of a run before its inputs hold anything, and finds its course.
TRV_MUST_USE trv_status trv_executable_find_course(trv_executable *executable,
                                                   trv_tensor *const *inputs, size_t input_count,
                                                   const trv_run_options *options,
                                                   trv_course *out_course);

// Waits for the tensors, checks the rest, and runs.
TRV_MUST_USE trv_status trv_executable_follow(trv_executable *executable, const trv_course *course,
                                              trv_tensor *const *inputs, trv_tensor **outputs,
                                              size_t output_count, const trv_run_options *options);

#endif
