// The inside of a context, and the steps that a decode is made of: enqueue, run, choose, accept.
//
// Speculation is only a way to fill a cache of logits. A run computes a row for the pending token
// and one for each draft after it. Tokens are then sampled one by one, exactly as without drafts,
// and while each turns out to be the draft, the row for the next is already there.
#ifndef TRV_LLM_CONTEXT_H
#define TRV_LLM_CONTEXT_H

#include <trivet/context.h>

#include "llm/feed.h"
#include "llm/speculation.h"

// Rows of logits, and of hidden states if the model gives them, for the positions from `start` on.
typedef struct trv_held_rows {
    float *logits;
    float *hidden;
    size_t capacity;
    size_t start;
    size_t count;
} trv_held_rows;

struct trv_context {
    trv_refcount references;
    trv_model *model;
    trv_context_settings settings;
    trv_sampling sampling;
    trv_context_counts counts;

    trv_sequence sequence;
    trv_held_rows rows;
    trv_speculation speculation;

    atomic_bool is_cancelled;
    atomic_bool wants_cancel; // In its place on several ranks, until they have agreed on it.
};

// Forgets the drafts and the rows, before the tokens change in any way but by a decode.
void trv_context_drop_lookahead(trv_context *context);

// Takes the tokens and the KV cache of `source`, and its logits for the pending token.
TRV_MUST_USE trv_status trv_context_assign(trv_context *context, const trv_context *source);

// Both belong to one model.
void trv_context_swap_tokens(trv_context *a, trv_context *b);

// An empty context with the settings of `source`, for the candidate `offset` after that one's.
TRV_MUST_USE trv_status trv_context_create_like(const trv_context *source, size_t offset,
                                                trv_context **out_context);

TRV_MUST_USE trv_status trv_context_reserve_rows(trv_context *context, size_t count);

// The place of a position's row among those that are held, or SIZE_MAX.
static inline size_t trv_context_find_row(const trv_context *context, size_t position) {
    size_t row = position - context->rows.start;
    return position >= context->rows.start && row < context->rows.count ? row : SIZE_MAX;
}

// The logits of the next token, or NULL if they have yet to be computed.
const float *trv_context_next_logits(const trv_context *context);

// The tokens that must go through the graph before the next can be sampled, the pending one too.
static inline size_t trv_context_backlog(const trv_context *context) {
    const trv_sequence *sequence = &context->sequence;
    return sequence->step - TRV_MIN(sequence->cached, sequence->step - 1);
}

typedef struct trv_request {
    size_t most_tokens; // Of the backlog. If that is longer, no logits are computed yet.
    size_t most_drafts;
    size_t batch_size; // Of the run that it will be part of.

    // The drafter looks at the first, and the run at the second. They may be NULL.
    const atomic_bool *cancels_draft;
    const atomic_bool *cancels_run;

    trv_context *asker; // As in trv_feed.
} trv_request;

// Adds a feed for the next logits to the workspace, with a draft if one seems to pay. The context
// is not empty.
TRV_MUST_USE trv_status trv_context_enqueue(trv_context *context, trv_workspace *workspace,
                                            const trv_request *request);

// Runs what was enqueued, and leaves the rows with their contexts.
TRV_MUST_USE trv_status trv_contexts_run(trv_workspace *workspace, size_t chunk_size);

// Samples from the next logits, and changes nothing.
TRV_MUST_USE trv_status trv_context_choose(const trv_context *context, trv_workspace *workspace,
                                           const trv_sampling *sampling, int32_t *out_token);

// Appends the token that was chosen. There is room for it.
void trv_context_accept(trv_context *context, int32_t token);

#endif
