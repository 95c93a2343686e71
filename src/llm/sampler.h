// Chooses tokens from rows of logits, as trivet/sampling.h describes.
#ifndef TRV_LLM_SAMPLER_H
#define TRV_LLM_SAMPLER_H

#include <trivet/generation.h>

#include "base/runtime.h"
#include "kernels/vector.h"

// Room to work on one row. It keeps nothing from one call to the next.
typedef struct trv_sampler {
    const trv_allocator *allocator;
    size_t vocabulary_size;
    size_t block_count;
    float *logits;  // Padded to whole blocks with -INFINITY.
    float *weights; // exp((logit - peak) / temperature), in the blocks that matter.
    float *maxima;  // Of each block's logits.
    float *masses;  // Of each block's weights, for the tokens that are still in the draw.
    trv_map_kernel *exp;
    trv_reduce_kernel *max;

    // Tokens that are never chosen. There are none until the owner sets them.
    const int32_t *suppressed;
    size_t suppressed_count;
} trv_sampler;

TRV_MUST_USE trv_status trv_sampler_init(trv_sampler *sampler, const trv_runtime *runtime,
                                         size_t vocabulary_size);
void trv_sampler_free(trv_sampler *sampler);

// Checks a caller's settings, and completes those of an older version.
TRV_MUST_USE trv_status trv_sampling_resolve(const trv_sampling *given, trv_sampling *out_sampling);

// The random numbers, from 0 up to 1, that the draws for the token at `position` take in turn.
void trv_sampling_uniforms(const trv_sampling *sampling, size_t position, float *out_uniforms,
                           size_t count);

// The tokens before the one to choose. A negative id stands for an embedding.
typedef struct trv_history {
    const int32_t *tokens;
    size_t count;
    size_t answer_start;
} trv_history;

// Fails if the mask does, or if no token is left.
TRV_MUST_USE trv_status trv_sampler_choose(trv_sampler *sampler, const trv_sampling *sampling,
                                           const float *logits, trv_history history,
                                           int32_t *out_token);

// Gives the log-probability of `token` under the logits as they are, and writes the `count`
// likeliest tokens in order. There are at least that many in the vocabulary.
float trv_sampler_score(trv_sampler *sampler, const float *logits, int32_t token,
                        trv_scored_token *out_likeliest, size_t count);

#endif
