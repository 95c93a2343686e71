// Checks that the ranks of a job are loading the same model in the same way.
#ifndef TRV_LLM_MODELS_AGREEMENT_H
#define TRV_LLM_MODELS_AGREEMENT_H

#include <trivet/communicator.h>
#include <trivet/model.h>

#include "llm/models/checkpoint.h"

// Every rank gets the same verdict. `options` are resolved.
TRV_MUST_USE trv_status trv_ranks_compare_models(trv_session *session,
                                                 const trv_checkpoint *checkpoint,
                                                 const trv_model_options *options);

#endif
