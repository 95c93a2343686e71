// The families of encoders. They share one block, and differ in their names, their positions and
// their classification heads.
#ifndef TRV_LLM_ENCODERS_FAMILIES_H
#define TRV_LLM_ENCODERS_FAMILIES_H

#include "llm/models/checkpoint.h"

typedef struct trv_encoder_family {
    trv_family base;
    const char *prefix; // Of the tensors' names in a checkpoint with a head.

    // RoBERTa numbers tokens from the padding token's id plus 1, and gives that token its id.
    bool counts_from_padding;
    bool has_token_types;
    bool has_relative_bias;

    // The head is head_output(activation(head_dense(first token))).
    trv_activation head_activation;
} trv_encoder_family;

// NULL if no family goes by that `model_type`.
const trv_encoder_family *trv_encoder_family_find(trv_string name);

// Opens a Hugging Face folder. Errors name the file.
TRV_MUST_USE trv_status trv_encoder_checkpoint_open(trv_arena *arena, const char *path,
                                                    const trv_checkpoint **out_checkpoint);

static inline const trv_encoder_family *trv_encoder_family_of(const trv_checkpoint *checkpoint) {
    return (const trv_encoder_family *)checkpoint->family;
}

#endif
