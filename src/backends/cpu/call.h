// Runs a plan on tensors: gives it memory, and sees its outputs to where the caller wants them.
#ifndef TRV_BACKENDS_CPU_CALL_H
#define TRV_BACKENDS_CPU_CALL_H

#include "backends/cpu/plan.h"

// The working memory of one run at a time. It grows to the largest that a run has needed.
typedef struct trv_workspace {
    char *memory;
    size_t size;
    struct trv_workspace *next;
} trv_workspace;

// Fills the outputs that are bound and makes the others, which after a failure stay NULL.
TRV_MUST_USE trv_status trv_plan_call(const trv_plan *plan, trv_workspace *workspace,
                                      trv_tensor *const *inputs, trv_tensor **outputs,
                                      const trv_run_options *options);

#endif
