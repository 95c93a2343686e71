// The log-probabilities of a prompt's own tokens, which `echo` with `logprobs` asks for.
#ifndef TRIVET_APPS_SERVER_PROMPT_SCORES_H
#define TRIVET_APPS_SERVER_PROMPT_SCORES_H

#include "server/job.h"

// The context holds a start of the prompt at `index`. This appends some more, and scores it.
TRV_MUST_USE trv_status score_prompt_chunk(job *work, size_t index, trv_context *context);

#endif
