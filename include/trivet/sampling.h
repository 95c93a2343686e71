// How the next token is chosen from a row of logits.
//
// The steps run in the order of the fields: the mask, the penalties, the temperature, top-k, top-p,
// min-p, and the draw. They mean what they mean in `transformers`. A NaN logit is never chosen.
#ifndef TRIVET_SAMPLING_H
#define TRIVET_SAMPLING_H

#include <trivet/status.h>

TRV_BEGIN_DECLARATIONS

// What a mask sees: the tokens so far, of which those from `answer_start` on followed the last
// prefill, and the logits of the next one.
typedef struct trv_mask_request {
    const int32_t *tokens;
    size_t token_count;
    size_t answer_start;
    uint32_t candidate;
    float *logits;
    size_t vocabulary_size;
} trv_mask_request;

// Changes the logits: -INFINITY forbids a token. It is called once for each token that is sampled,
// in order, and never for a draft. It must not use the context that calls it.
typedef trv_status trv_mask_function(void *user, const trv_mask_request *request);

typedef struct trv_sampling {
    size_t size;

    trv_mask_function *mask; // May be NULL.
    void *mask_user;

    // For every token in the context, a positive logit is divided by `repetition_penalty` and a
    // negative one is multiplied by it. 1 is off.
    float repetition_penalty;

    // Subtracted for the tokens since the last prefill: the first once, the second for each time
    // that the token occurs.
    float presence_penalty;
    float frequency_penalty;

    // The penalties look back this many tokens. 0 means all of them.
    size_t penalty_window;

    float temperature; // 0 takes the likeliest token, and of equals the lowest id.
    size_t top_k;      // 0 is off.
    float top_p;       // 1 is off.
    float min_p;       // 0 is off.

    // A draw depends on these two and on the token's position, and on nothing else.
    uint64_t seed;
    uint32_t candidate;
} trv_sampling;

// Greedy, with everything else off. A model has defaults of its own: see trv_model_get_sampling.
TRV_API void trv_sampling_init_sized(trv_sampling *sampling, size_t size);
#define trv_sampling_init(sampling) trv_sampling_init_sized(sampling, sizeof(trv_sampling))

TRV_END_DECLARATIONS

#endif
