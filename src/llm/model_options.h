// A model's options: their defaults, their checks, and the sizes that follow from them.
#ifndef TRV_LLM_MODEL_OPTIONS_H
#define TRV_LLM_MODEL_OPTIONS_H

#include <trivet/model.h>

// Checks them, and makes the shapes static if the session's device needs that.
TRV_MUST_USE trv_status trv_model_options_copy(const trv_session *session,
                                               const trv_model_options *given,
                                               trv_model_options *out_options);

// Checks a length against `most`. One of 0 becomes `preferred`, or the most if that is less.
TRV_MUST_USE trv_status trv_settle_context_length(size_t most, size_t preferred, size_t *length);

// What a graph builder needs to know first. Checks the options, and settles `shapes` and
// `context_length` for a model that was trained on `trained_length` tokens.
TRV_MUST_USE trv_status trv_model_options_resolve(const trv_session *session,
                                                  const trv_model_options *given,
                                                  size_t trained_length,
                                                  trv_model_options *out_options,
                                                  size_t *out_page_size);

// Whether matrices can be converted to it. TRV_DTYPE_NONE passes.
TRV_MUST_USE trv_status trv_check_weight_dtype(trv_dtype dtype);

#endif
