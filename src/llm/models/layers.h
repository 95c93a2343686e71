// The layers that decoders and encoders are both made of. Each finds its weights by name, and works
// along the last axis.
#ifndef TRV_LLM_MODELS_LAYERS_H
#define TRV_LLM_MODELS_LAYERS_H

#include "llm/models/weights.h"

// A share of the outputs, from all of the inputs.
trv_value *trv_layer_project_share(trv_weight_scope scope, trv_value *x, const char *name,
                                   trv_share outputs, bool has_bias);

trv_value *trv_layer_project(trv_weight_scope scope, trv_value *x, const char *name, int64_t size,
                             bool has_bias);
trv_value *trv_layer_normalize(trv_weight_scope scope, trv_value *x, const char *name);

trv_value *trv_layer_activate(trv_builder *builder, trv_activation activation, trv_value *x);

// A share of a bias, or NULL as from trv_weight_bias.
trv_value *trv_layer_bias(trv_weight_scope scope, const char *name, trv_share share,
                          bool is_wanted);

// Puts so many zeros before and after each row of a matrix.
trv_value *trv_layer_pad(trv_builder *builder, trv_value *x, int64_t before, int64_t after);

#endif
