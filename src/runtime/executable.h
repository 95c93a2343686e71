// The inside of an executable.
#ifndef TRV_RUNTIME_EXECUTABLE_H
#define TRV_RUNTIME_EXECUTABLE_H

#include "runtime/plan_cache.h"
#include "runtime/session.h"

struct trv_executable {
    trv_refcount references;
    trv_session *session;
    trv_backend *split; // Stands in for the session's back end if that cannot do it all. Or NULL.
    trv_module *module;
    trv_plan_cache plans;
};

// Checks what can be known of a run before its inputs hold anything, and finds its plan.
TRV_MUST_USE trv_status trv_executable_find_plan(trv_executable *executable,
                                                 trv_tensor *const *inputs, size_t input_count,
                                                 const trv_run_options *options,
                                                 trv_cached_plan **out_plan);

// Waits for the tensors, checks the rest, and runs.
TRV_MUST_USE trv_status trv_executable_run_plan(trv_cached_plan *cached, trv_tensor *const *inputs,
                                                trv_tensor **outputs, size_t output_count,
                                                const trv_run_options *options);

#endif
