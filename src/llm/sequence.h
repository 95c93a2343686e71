// The tokens of a context, and the pages that hold their keys and values.
//
//     | before the step ... pending | kept by a rollback, or drafts |
//     0                          step                           count
//
// The pages are right for the first `cached` tokens, which may be fewer or more than the step.
// Whoever needs logits first computes what is missing. So tokens can change without any computing,
// and a failure in the middle of a run is undone by lowering `cached`.
#ifndef TRV_LLM_SEQUENCE_H
#define TRV_LLM_SEQUENCE_H

#include "llm/model.h"

typedef struct trv_sequence {
    const trv_model *model;

    // There is room for a full context from the start, so appending never fails.
    int32_t *tokens;
    size_t count;
    size_t step;
    size_t draft_count;  // How many of the last tokens are drafts.
    size_t answer_start; // The step after the last prefill.
    size_t cached;

    int32_t *pages;
    size_t page_count;

    // Token -1 - i stands for row i: an embedding and then its per-layer ones. They are kept, since
    // any token may become the pending one again.
    TRV_ARRAY(float) embedded;
} trv_sequence;

TRV_MUST_USE trv_status trv_sequence_init(trv_sequence *sequence, const trv_model *model);
void trv_sequence_free(trv_sequence *sequence);

// The floats in a row of `embedded`.
static inline size_t trv_sequence_row_size(const trv_sequence *sequence) {
    return sequence->model->info.embedding_size + sequence->model->info.per_layer_embedding_size;
}

static inline const float *trv_sequence_row(const trv_sequence *sequence, int32_t token) {
    return sequence->embedded.items + (size_t)(-1 - token) * trv_sequence_row_size(sequence);
}

// Forgets the tokens from `count` on. Their pages stay, for the tokens that come next.
void trv_sequence_cut(trv_sequence *sequence, size_t count);

// The same, and releases the pages that hold nothing any more.
void trv_sequence_trim(trv_sequence *sequence, size_t count);

// These replace what follows the step, and move the step to the end. The caller has checked the
// room.
void trv_sequence_append(trv_sequence *sequence, const int32_t *tokens, size_t count);
TRV_MUST_USE trv_status trv_sequence_append_embeddings(trv_sequence *sequence,
                                                       const float *embeddings,
                                                       const float *per_layer, size_t count);

// Becomes `source` without its drafts, sharing its pages. On failure nothing changes.
TRV_MUST_USE trv_status trv_sequence_assign(trv_sequence *sequence, const trv_sequence *source);

// Gives the sequence pages of its own for the positions from `start` up to `end`.
TRV_MUST_USE trv_status trv_sequence_prepare_write(trv_sequence *sequence, size_t start,
                                                   size_t end);

// Writes its row of a page table, and gives the state that it refers to, as trv_kv_pool_show does.
trv_tensor **trv_sequence_show(const trv_sequence *sequence, int32_t *out_row, trv_tensor **views);

// After a failure on a device, which may have taken the donated pages with it. The tokens stay, and
// the next call computes them again.
void trv_sequence_lose_pages(trv_sequence *sequence);

#endif
