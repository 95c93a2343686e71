// A context: one sequence of tokens on a model, with its KV cache and its settings.
//
// The step is the number of its tokens. The last of them is pending: the next decode consumes it,
// and gives what follows it. On the CPU, logits depend on the tokens alone: not on chunks, batches,
// rollbacks, clones or drafts.
//
// A call that fails leaves the step, the tokens before it and the settings as they were. A context
// serves one thread at a time, but for trv_context_cancel.
#ifndef TRIVET_CONTEXT_H
#define TRIVET_CONTEXT_H

#include <trivet/model.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_context trv_context;

// Who guesses the coming tokens, so that one pass over the weights can check several. A draft is
// accepted only if it is the token that is sampled anyway, so it changes nothing but the speed.
typedef enum trv_drafter {
    TRV_DRAFTER_NONE = 0,
    TRV_DRAFTER_NGRAM = 1, // What followed the last few tokens earlier in the context.
    TRV_DRAFTER_MODEL = 2, // `draft_model`: a smaller model, or a head such as Gemma 4's assistant.
} trv_drafter;

typedef struct trv_context_settings {
    size_t size;

    size_t length;     // The most tokens. 0 means the model's context length.
    size_t chunk_size; // The most tokens in one run of the graph, with dynamic shapes.

    trv_drafter drafter;
    trv_model *draft_model; // Retained.
    size_t draft_length;    // The most tokens in one draft.
    bool always_draft;      // Whole drafts, even while they do not pay.

    // As in trv_run_options, for the runs in which this context comes first and that are waited
    // for.
    void (*kernel_ran)(void *user, const trv_kernel_report *report);
    void *user;
} trv_context_settings;

TRV_API void trv_context_settings_init_sized(trv_context_settings *settings, size_t size);
#define trv_context_settings_init(settings) \
    trv_context_settings_init_sized(settings, sizeof(trv_context_settings))

// An empty context, which samples as the model's defaults say.
TRV_API TRV_MUST_USE trv_status trv_context_create(trv_model *model,
                                                   const trv_context_settings *settings,
                                                   trv_context **out_context);
TRV_API trv_context *trv_context_retain(trv_context *context);
TRV_API void trv_context_release(trv_context *context);

TRV_API trv_model *trv_context_model(const trv_context *context);

// To change a setting, get the struct, edit it and set it. `draft_model` is borrowed.
TRV_API void trv_context_get_settings_sized(const trv_context *context,
                                            trv_context_settings *out_settings, size_t size);
#define trv_context_get_settings(context, out_settings) \
    trv_context_get_settings_sized(context, out_settings, sizeof(trv_context_settings))
TRV_API TRV_MUST_USE trv_status trv_context_set_settings(trv_context *context,
                                                         const trv_context_settings *settings);

// The same for sampling. Setting NULL brings the model's defaults back.
TRV_API void trv_context_get_sampling_sized(const trv_context *context, trv_sampling *out_sampling,
                                            size_t size);
#define trv_context_get_sampling(context, out_sampling) \
    trv_context_get_sampling_sized(context, out_sampling, sizeof(trv_sampling))
TRV_API TRV_MUST_USE trv_status trv_context_set_sampling(trv_context *context,
                                                         const trv_sampling *sampling);

// Going forward

// Appends tokens, and computes all but the last.
TRV_API TRV_MUST_USE trv_status trv_context_prefill(trv_context *context, const int32_t *tokens,
                                                    size_t count);

// The same for `count` rows of the model's embedding size and, if it has one, of its per-layer
// embedding size.
TRV_API TRV_MUST_USE trv_status trv_context_prefill_embeddings(trv_context *context,
                                                               const float *embeddings,
                                                               const float *per_layer,
                                                               size_t count);

// Samples what follows the pending token, and appends it.
TRV_API TRV_MUST_USE trv_status trv_context_decode(trv_context *context, int32_t *out_token);

// The same for several contexts of one model, in one pass over the weights. Either all of them
// advance or none does.
TRV_API TRV_MUST_USE trv_status trv_context_decode_batch(trv_context *const *contexts, size_t count,
                                                         int32_t *out_tokens);

// Appends tokens, and writes for each a row of the vocabulary's size: the logits of what follows
// it. With no tokens, writes one row, for the pending token. `capacity` counts floats.
TRV_API TRV_MUST_USE trv_status trv_context_decode_logits(trv_context *context,
                                                          const int32_t *tokens, size_t count,
                                                          float *out_logits, size_t capacity);

// The model's logits from which the pending token was just sampled, or NULL if it was not. Valid
// until the context next changes.
TRV_API const float *trv_context_logits(const trv_context *context);

// Makes the call under way, or else the next one that computes, fail with TRV_CANCELLED within one
// chunk. It may be called from any thread, and from a signal handler.
TRV_API void trv_context_cancel(trv_context *context);

// Going back

TRV_API size_t trv_context_step(const trv_context *context);

// As many as the step, valid until the context next changes. An embedding shows as a negative id.
TRV_API const int32_t *trv_context_tokens(const trv_context *context);

// Computes nothing. The tokens after the step are kept until others replace them, so the step can
// also be set forward again.
TRV_API TRV_MUST_USE trv_status trv_context_set_step(trv_context *context, size_t step);

// Sets the step to the longest start that the context shares with `tokens`, and gives it. The
// caller prefills the rest.
TRV_API size_t trv_context_reuse_prefix(trv_context *context, const int32_t *tokens, size_t count);

// Forgets the tokens and frees the KV cache. The settings stay.
TRV_API void trv_context_reset(trv_context *context);

// Copies

// The clone shares the KV cache, and a page is copied only when one of the two writes to it.
TRV_API TRV_MUST_USE trv_status trv_context_clone(const trv_context *context,
                                                  trv_context **out_clone);

// `count` clones that draw differently: their candidate numbers count up from the context's. Decode
// them as a batch, and go on with whichever is best.
TRV_API TRV_MUST_USE trv_status trv_context_fork(const trv_context *context, size_t count,
                                                 trv_context **out_candidates);

// The file holds the tokens, the KV cache and the sampling settings but for the mask.
TRV_API TRV_MUST_USE trv_status trv_context_save(const trv_context *context, const char *path);

// Replaces those three. A file that is damaged, or comes from another model or KV type, is refused.
// The KV cache of a file from another release is not read, but computed again when it is needed.
TRV_API TRV_MUST_USE trv_status trv_context_restore(trv_context *context, const char *path);

// Totals since the context was made, valid as long as it lives.
typedef struct trv_context_counts {
    uint64_t runs;            // Of the model's graph.
    uint64_t computed_tokens; // In those runs.
    uint64_t drafted_tokens;
    uint64_t accepted_tokens; // Of those drafted.
} trv_context_counts;

TRV_API const trv_context_counts *trv_context_get_counts(const trv_context *context);

TRV_END_DECLARATIONS

#endif
