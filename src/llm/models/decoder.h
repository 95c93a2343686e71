// The stack of decoder blocks that every family shares, as a part of a graph.
#ifndef TRV_LLM_MODELS_DECODER_H
#define TRV_LLM_MODELS_DECODER_H

#include <trivet/attention.h>

#include "llm/models/layers.h"

typedef struct trv_kv_layout {
    trv_dtype dtype;
    int64_t page_size;
} trv_kv_layout;

// Each value has a row for each token, but for the last two.
typedef struct trv_decoder_inputs {
    trv_value *hidden;
    trv_value *positions; // For RoPE.
    trv_value *per_layer; // f32[T, layers, size], or NULL.

    // Where keys and values are written, and up to where they are read.
    trv_token_places places;

    // The tokens whose results are wanted, or NULL for all.
    trv_value *rows;
} trv_decoder_inputs;

// Gives the wanted rows of the last hidden state, normalized. Adds the KV cache to the function's
// inputs and, where it is written, to its outputs.
trv_value *trv_decoder_build(trv_weight_scope scope, trv_kv_layout layout,
                             trv_decoder_inputs inputs);

#endif
