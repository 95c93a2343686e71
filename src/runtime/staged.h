// Running a function whose shapes depend on data: its stages in turn, each by its own plans.
#ifndef TRV_RUNTIME_STAGED_H
#define TRV_RUNTIME_STAGED_H

#include "runtime/plan_cache.h"

// Never changes but for its plans, so several runs may share it.
typedef struct trv_staged trv_staged;

// Gives NULL for a function that one plan can hold. Plans are made as those of `pattern` are. What
// it gives lasts until the arena is cleared, which must be before the function goes.
TRV_MUST_USE trv_status trv_staged_create(const trv_function *function,
                                          const trv_plan_cache *pattern, trv_arena *arena,
                                          trv_staged **out_staged);

// As a back end's `run`. The inputs are checked and ready, and none is overwritten.
TRV_MUST_USE trv_status trv_staged_run(const trv_staged *staged, trv_tensor *const *inputs,
                                       trv_tensor **outputs, const trv_run_options *options);

// The plan of what runs before the first pause, or NULL if nothing does. Of the inputs, only the
// types count. The caller releases it.
TRV_MUST_USE trv_status trv_staged_first_plan(const trv_staged *staged, trv_tensor *const *inputs,
                                              trv_cached_plan **out_plan);

#endif
