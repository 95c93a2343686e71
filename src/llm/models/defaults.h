// What a checkpoint says about generating: its tokenizer, chat template, stop tokens and sampling.
#ifndef TRV_LLM_MODELS_DEFAULTS_H
#define TRV_LLM_MODELS_DEFAULTS_H

#include <trivet/model.h>

#include "llm/models/checkpoint.h"

// Fills those fields of the definition, with objects that live as long as the checkpoint. A
// checkpoint need not have any of them.
TRV_MUST_USE trv_status trv_checkpoint_read_defaults(const trv_checkpoint *checkpoint,
                                                     trv_runtime *runtime, bool skip_tokenizer,
                                                     trv_model_definition *definition);

#endif
