// A tokenizer's settings, in the terms of tokenizer.json, made into steps. GGUF metadata is first
// put in the same terms.
#ifndef TRV_TEXT_TOKENIZER_PIPELINE_H
#define TRV_TEXT_TOKENIZER_PIPELINE_H

#include "text/tokenizer/model.h"
#include "text/tokenizer/step.h"

// How GPT-2, and ByteLevel after it, cuts a text into words.
#define TRV_GPT2_WORDS \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

// A decoder is applied to each token ahead of time. Only the start of a text is left for later.
typedef struct trv_decoding {
    trv_step_array steps; // Applied to a token's name, before one of the next two.
    bool is_byte_level;
    bool has_byte_fallback;
    bool is_fused;         // The decoders read so far have joined the tokens into one.
    size_t leading_spaces; // How many are dropped from the first token.
} trv_decoding;

typedef struct trv_pipeline {
    trv_step_array normalizer;
    trv_step_array pre_tokenizer;
    const trv_token_model *model;
    const void *model_state;
    trv_decoding decoding;
} trv_pipeline;

// An error unless the "model" of a tokenizer.json is of a kind that is supported.
TRV_MUST_USE trv_status trv_token_model_find(const trv_json *options,
                                             const trv_token_model **out_model);

// Reads "normalizer", "pre_tokenizer", "model" and "decoder" from the vocabulary's settings.
TRV_MUST_USE trv_status trv_pipeline_read(trv_arena *arena, const trv_vocabulary *vocabulary,
                                          trv_pipeline *out_pipeline);

// Gives every token of the vocabulary its bytes.
TRV_MUST_USE trv_status trv_decoding_apply(const trv_decoding *decoding,
                                           trv_vocabulary_builder *builder);

#endif
