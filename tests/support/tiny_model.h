// Language models small enough to build in a test.
#ifndef TRV_TESTS_SUPPORT_TINY_MODEL_H
#define TRV_TESTS_SUPPORT_TINY_MODEL_H

#include "support/test.h"

// In the tokenizer, ids below 256 are bytes.
enum {
    TINY_TOKEN_EN = 256,    // "EN"
    TINY_TOKEN_DOT = 257,   // "D."
    TINY_TOKEN_START = 258, // <|im_start|>
    TINY_TOKEN_END = 259,   // <|im_end|>, the stop token
    TINY_VOCABULARY = 260,

    TINY_WIDTH = 32,
    TINY_PER_LAYER_WIDTH = 2 * TINY_WIDTH,
    TINY_WINDOW = 24,
    TINY_CONTEXT = 200,
};

typedef struct tiny_options {
    uint64_t seed;
    trv_dtype kv_dtype; // f16 unless it is given.
    trv_shape_mode shapes;
    uint64_t kv_limit;
    bool has_tokenizer; // And a ChatML template.

    // Functions "prefill_4", "prefill_16" and "decode", with numbers for all of their dimensions.
    bool has_fixed_shapes;

    // A drafter head for the model of the same options.
    bool is_head;

    // The CPU unless it is given. The others are as in trv_model_options, with 0 for the default.
    const char *device;
    trv_dtype activation_dtype;
    bool asynchronous_prefill;
    size_t device_steps;
} tiny_options;

// A transformer with random weights and per-layer embeddings. Its first layer has a sliding window.
// With static shapes, its prefill lengths are 4 and 16.
trv_status tiny_model_create(trv_runtime *runtime, tiny_options options, trv_model **out_model);

// These fail the test instead of giving a status.
trv_model *tiny_model(trv_runtime *runtime, tiny_options options);
trv_context *tiny_context(trv_model *model, const int32_t *tokens, size_t count);

// A random number of the vocabulary for each token.
void tiny_tokens(uint64_t *seed, int32_t *out_tokens, size_t count);

// Finishes the builder's function, adds it to the module and releases the builder.
trv_status add_function(trv_module *module, const char *name, trv_builder *builder);

// A model of the module on the CPU. The definition's module is released.
trv_status model_from_definition(trv_runtime *runtime, const trv_model_definition *definition,
                                 const trv_model_options *options, trv_model **out_model);

#endif
