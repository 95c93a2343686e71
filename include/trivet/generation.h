// A generation: the answer to one prompt, pulled a token at a time.
//
//     const trv_piece *piece;
//     while (!(status = trv_generation_next(generation, &piece)) && piece) {
//         fwrite(piece->text, 1, piece->text_size, stdout);
//     }
//
// It works in a context, whose settings say how to sample and draft. Until the generation has ended
// or is released, nothing else may change that context; trv_context_cancel ends the generation.
// A generation serves one thread at a time.
#ifndef TRIVET_GENERATION_H
#define TRIVET_GENERATION_H

#include <trivet/context.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_generation trv_generation;

typedef struct trv_generation_options {
    size_t size;

    // For each candidate. The default, SIZE_MAX, goes on until the context is full.
    size_t max_tokens;

    // Answers that share the prompt's KV cache and are decoded as one batch.
    size_t candidate_count;

    // The text ends before the first of these. No part of one is ever given out.
    const char *const *stop_strings;
    size_t stop_string_count;

    // Tokens that end the answer, beside the model's own unless those are ignored.
    const int32_t *stop_tokens;
    size_t stop_token_count;
    bool ignore_model_stop_tokens;

    // Control tokens, such as `<|im_start|>`, add no text unless this is set.
    bool show_control_tokens;

    // Allows only JSON that fits this JSON Schema. "{}" allows any JSON.
    const char *json_schema;

    // The value after each occurrence of the trigger fits its schema, as for the calls after
    // "<tool_call>", and the text around those is free. The prompt may end in the trigger. With a
    // `json_schema` too, the answer either fits that or starts with the trigger.
    const char *json_trigger;
    const char *triggered_schema;

    // Whether pieces carry their token's log-probability, and those of how many likeliest tokens.
    bool log_probabilities;
    size_t alternative_count;
} trv_generation_options;

TRV_API void trv_generation_options_init_sized(trv_generation_options *options, size_t size);
#define trv_generation_options_init(options) \
    trv_generation_options_init_sized(options, sizeof(trv_generation_options))

// `prompt` is the whole sequence, earlier turns included: what the context already holds of it is
// not computed again. With a count of 0, the context's own tokens are the prompt.
//
// Computes nothing yet, and withdraws an earlier request to cancel. The options are copied.
TRV_API TRV_MUST_USE trv_status trv_generation_create(trv_context *context, const int32_t *prompt,
                                                      size_t count,
                                                      const trv_generation_options *options,
                                                      trv_generation **out_generation);
TRV_API trv_generation *trv_generation_retain(trv_generation *generation);
TRV_API void trv_generation_release(trv_generation *generation);

typedef enum trv_finish_reason {
    TRV_FINISH_NONE = 0,
    TRV_FINISH_STOP = 1,   // A stop token, a stop string, or the end of the JSON value.
    TRV_FINISH_LENGTH = 2, // `max_tokens`, or a full context.
    TRV_FINISH_CANCELLED = 3,
} trv_finish_reason;

// "stop", "length" or "cancelled", and "" for none.
TRV_API const char *trv_finish_reason_name(trv_finish_reason reason);

// Log-probabilities are the model's own, before the mask, the penalties and the temperature.
typedef struct trv_scored_token {
    int32_t token;
    float log_probability;
} trv_scored_token;

// One step of one candidate. The last piece of each has a finish reason.
typedef struct trv_piece {
    size_t candidate;
    int32_t token; // TRV_NO_TOKEN only in a last piece. A stop token is given, without its text.
    trv_finish_reason finish_reason;

    // Whole UTF-8 characters, and a NUL that is not counted. Text is held back while it may be the
    // start of a character or of a stop string, so it need not be this token's.
    const char *text;
    size_t text_size;

    const float *logits; // The model's row that the token was sampled from.
    float log_probability;
    const trv_scored_token *alternatives; // The likeliest first.
    size_t alternative_count;
} trv_piece;

// Computes as much as the next piece needs. It is NULL once every candidate has finished, and valid
// until the generation is next pulled or advanced. After an error, the call may be tried again.
TRV_API TRV_MUST_USE trv_status trv_generation_next(trv_generation *generation,
                                                    const trv_piece **out_piece);

// To serve many generations of one model: advance them together, pull from each while it is ready,
// and repeat. They may join and leave at any time, and each gives what it would give alone.
//
// Advancing runs the graph once, on the next token of every candidate that waits for one and on at
// most a chunk of the prompts, the earlier generations first. A generation that cannot take part,
// as when the KV cache has no page for it, does not fail the others: it becomes ready, and its next
// pull gives the error.
TRV_API TRV_MUST_USE trv_status trv_generation_advance(trv_generation *const *generations,
                                                       size_t count);

// Whether trv_generation_next would return without running the graph.
TRV_API bool trv_generation_is_ready(const trv_generation *generation);

// The context holds the first candidate's answer. This makes it hold another's instead, once all
// have finished.
TRV_API TRV_MUST_USE trv_status trv_generation_choose(trv_generation *generation, size_t candidate);

// Counts so far, over all candidates. Valid as long as the generation lives.
typedef struct trv_generation_counts {
    size_t prompt_tokens;
    size_t reused_tokens; // Of the prompt, found in the KV cache.
    size_t generated_tokens;
    size_t drafted_tokens;
    size_t accepted_tokens;
    double prefill_seconds; // Until the first token's logits.
    double decode_seconds;
} trv_generation_counts;

TRV_API const trv_generation_counts *trv_generation_get_counts(const trv_generation *generation);

TRV_END_DECLARATIONS

#endif
