// Keeps the ranks of a split model in step.
//
// Every rank gets the same logits and runs the same executor and sampler on them, so they stay in
// step by themselves, but for what comes from outside: the clock, a cancel, a file, or a failure.
// With one rank, these calls do nothing.
#ifndef TRV_LLM_LOCKSTEP_H
#define TRV_LLM_LOCKSTEP_H

#include "llm/context.h"

// Before a run, whose preparation has given `status`, which this consumes. Checks that all ranks
// are about to compute the same tokens, and lets a cancel that has reached any rank reach all.
TRV_MUST_USE trv_status trv_lockstep_run(const trv_workspace *workspace, trv_status status);

// Gives every rank the times of rank 0, so that all draft alike.
TRV_MUST_USE trv_status trv_lockstep_times(trv_context *context, double *step_seconds);

// Each rank keeps its part of a saved context in a file of its own: `path` for rank 0, and
// PATH.rankN for the others. `text` holds the name if need be, and the caller frees it.
TRV_MUST_USE trv_status trv_lockstep_path(const trv_model *model, const char *path,
                                          trv_writer *text, const char **out_path);

#endif
