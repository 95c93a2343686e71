// The stack of decoder blocks that every family shares, as a part of a graph.
#ifndef TRV_LLM_MODELS_DECODER_H
#define TRV_LLM_MODELS_DECODER_H

#include <trivet/attention.h>

#include "llm/models/weights.h"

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

// The block's two parts with weights, for what comes before and after the stack. They work along
// the last axis.
trv_value *trv_decoder_project(trv_weight_scope scope, trv_value *x, const char *name, int64_t size,
                               bool has_bias);
trv_value *trv_decoder_normalize(trv_weight_scope scope, trv_value *x, const char *name);

trv_value *trv_decoder_activate(trv_builder *builder, trv_activation activation, trv_value *x);

// A share of a bias, or NULL as from trv_weight_bias.
trv_value *trv_decoder_bias(trv_weight_scope scope, const char *name, trv_share share,
                            bool is_wanted);

// Puts so many zeros before and after each row of a matrix.
trv_value *trv_decoder_pad(trv_builder *builder, trv_value *x, int64_t before, int64_t after);

#endif
