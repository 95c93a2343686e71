// Several decode steps in a row on a device, each fed by the sampler's graph:
//
//     token -> embed -> decode -> logits -> sample -> token -> embed -> ...
//
// All of them are started before any is waited for. Their tokens become the context's drafts and
// their logits its rows, so the host's sampler has the last word, as with any other draft.
#ifndef TRV_LLM_RUN_AHEAD_H
#define TRV_LLM_RUN_AHEAD_H

#include "llm/context.h"

// How many steps to run from the pending token. Below 2, the usual way is as good.
size_t trv_steps_ahead(const trv_context *context, const trv_request *request);

TRV_MUST_USE trv_status trv_run_ahead(trv_context *context, trv_workspace *workspace, size_t steps);

#endif
