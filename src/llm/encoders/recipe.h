// What surrounds an encoder's layers: how texts are prepared, and how the rows of a text become its
// result. It comes from the files of sentence-transformers, or from the classification head.
#ifndef TRV_LLM_ENCODERS_RECIPE_H
#define TRV_LLM_ENCODERS_RECIPE_H

#include <trivet/encoder.h>

#include "llm/encoders/families.h"

// In the order in which the older config joins them.
typedef enum trv_pooling {
    TRV_POOLING_FIRST,
    TRV_POOLING_MAX,
    TRV_POOLING_MEAN,
    TRV_POOLING_MEAN_SQRT, // The sum, over the square root of the count.
    TRV_POOLING_WEIGHTED,  // The nth token counts n times.
    TRV_POOLING_LAST,
    TRV_POOLING_COUNT,
} trv_pooling;

typedef enum trv_stage_kind {
    TRV_STAGE_DENSE,
    TRV_STAGE_LAYER_NORM,
    TRV_STAGE_NORMALIZE,
} trv_stage_kind;

// A step after the pooling.
typedef struct trv_head_stage {
    trv_stage_kind kind;
    const trv_checkpoint *checkpoint; // With its weights, if it has any.
    const char *name;                 // Of those.

    int64_t size;
    bool has_bias;
    bool has_residual;
    trv_activation activation;
} trv_head_stage;

typedef struct trv_recipe {
    trv_encoder_task task;
    TRV_ARRAY(trv_pooling) poolings; // Their results are joined.
    TRV_ARRAY(trv_head_stage) stages;
    trv_activation score_activation;
    int64_t kept_size; // Of the result's elements, or 0 for all.

    int64_t max_tokens; // 0 if the files do not say.
    bool lowercases;
    bool cuts_left;
    bool ignores_token_types;
    bool pools_prompt;
    const trv_json *prompts; // An object of strings, or NULL.
    trv_string default_prompt_name;
} trv_recipe;

// All of it lives as long as the checkpoint. Errors name the file.
TRV_MUST_USE trv_status trv_recipe_read(const trv_checkpoint *checkpoint, trv_recipe *out_recipe);

// As in "mean, dense, normalize".
void trv_recipe_describe(const trv_recipe *recipe, trv_writer *text);

#endif
