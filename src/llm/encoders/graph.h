// An encoder as one function, from a ragged batch of tokens to a row for each text.
#ifndef TRV_LLM_ENCODERS_GRAPH_H
#define TRV_LLM_ENCODERS_GRAPH_H

#include "llm/encoders/recipe.h"

// The function's inputs, which are all i32.
typedef enum trv_encoder_input {
    // One for each token.
    TRV_ENCODER_TOKENS,
    TRV_ENCODER_TYPES,
    TRV_ENCODER_POSITIONS, // Rows of the table of positions.
    TRV_ENCODER_PLACES,    // In its text, from 1.
    TRV_ENCODER_TEXTS,     // The number of its text in the batch, or -1 for padding.
    TRV_ENCODER_POOLS,     // The same, but -1 for a token that is not pooled.

    // One for each text: the first and the last of its pooled tokens.
    TRV_ENCODER_FIRST_ROWS,
    TRV_ENCODER_LAST_ROWS,
    TRV_ENCODER_INPUT_COUNT,
} trv_encoder_input;

typedef struct trv_encoder_graph {
    trv_module *module; // It lives as long as the checkpoint.
    size_t result_size;
    uint64_t parameter_count;
    uint64_t weight_bytes;
    uint64_t cache_key;
} trv_encoder_graph;

// `dtype` is what the layers' matrices are converted to, or TRV_DTYPE_NONE.
TRV_MUST_USE trv_status trv_encoder_graph_build(const trv_checkpoint *checkpoint,
                                                const trv_recipe *recipe, trv_runtime *runtime,
                                                trv_dtype dtype, trv_encoder_graph *out_graph);

#endif
