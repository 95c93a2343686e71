// A model's functions with f16 activations, for devices whose matrix units want them.
#ifndef TRV_LLM_HALF_PRECISION_H
#define TRV_LLM_HALF_PRECISION_H

#include "ir/module.h"

// Every linear layer takes and gives f16, and so does the output "logits". Norms, attention and the
// residual stream stay f32, since several families overflow f16 there. No context.
trv_transform trv_use_half_precision;

#endif
