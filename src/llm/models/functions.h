// The functions of a language model's module, with the signatures that the executor drives.
#ifndef TRV_LLM_MODELS_FUNCTIONS_H
#define TRV_LLM_MODELS_FUNCTIONS_H

#include "llm/models/decoder.h"

// Adds "embed" and "prefill" or, for a drafter head, "draft".
TRV_MUST_USE trv_status trv_model_add_functions(trv_weights *weights, trv_kv_layout layout,
                                                trv_module *module);

#endif
