// The calls that move a context forward: prefill, decode, and decode to logits.
#include "base/clock.h"
#include "llm/lockstep.h"
#include "llm/run_ahead.h"

static const float *held_logits(const trv_context *context, size_t position) {
    size_t row = trv_context_find_row(context, position);
    return row == SIZE_MAX ? NULL
                           : context->rows.logits + row * context->model->info.vocabulary_size;
}

const float *trv_context_next_logits(const trv_context *context) {
    return held_logits(context, context->sequence.step - 1);
}

// Rows are held only from one decode to the next, so a row for the token before the pending one is
// what that was sampled from.
const float *trv_context_logits(const trv_context *context) {
    return context ? held_logits(context, context->sequence.step - 2) : NULL;
}

static size_t most_drafts(const trv_context *context, const trv_request *request) {
    size_t room = context->settings.length - context->sequence.step;
    size_t most = TRV_MIN(request->most_drafts, context->settings.draft_length);
    return TRV_MIN(most, room > 0 ? room - 1 : 0);
}

trv_status trv_context_enqueue(trv_context *context, trv_workspace *workspace,
                               const trv_request *request) {
    size_t steps = trv_steps_ahead(context, request);
    if (steps > 1) {
        return trv_run_ahead(context, workspace, steps);
    }

    trv_sequence *sequence = &context->sequence;
    size_t backlog = trv_context_backlog(context);
    trv_feed feed = {.context = context,
                     .next = sequence->step - backlog,
                     .first_row = sequence->step - 1,
                     .cancel = request->cancels_run,
                     .asker = request->asker};
    feed.end = feed.next + TRV_MIN(backlog, request->most_tokens);

    if (feed.end == sequence->step) {
        bool drafts = context->speculation.drafter != NULL;
        TRV_TRY(trv_context_reserve_rows(context, drafts ? context->settings.draft_length + 1 : 1));
        trv_sequence_cut(sequence, sequence->step);
        TRV_TRY(trv_speculation_draft(context, workspace, request,
                                      backlog == 1 ? most_drafts(context, request) : 0));

        context->rows.count = 0;
        feed.end = sequence->count;
        feed.logits = context->rows.logits;
        feed.hidden = context->rows.hidden;
    }
    return TRV_ARRAY_PUSH(&context->model->runtime->allocator, &workspace->feeds, feed);
}

trv_status trv_contexts_run(trv_workspace *workspace, size_t chunk_size) {
    const trv_feed *feeds = workspace->feeds.items;
    bool is_lone_step = workspace->feeds.count == 1 && feeds->next == feeds->first_row;

    double start = trv_clock_seconds();
    TRV_TRY(trv_feeds_run(workspace, chunk_size));
    if (is_lone_step) {
        double seconds = trv_clock_seconds() - start;
        TRV_TRY(trv_lockstep_times(feeds->context, &seconds));
        trv_speculation_time(feeds->context, seconds);
    }

    for (size_t i = 0; i < workspace->feeds.count; i++) {
        trv_context *context = feeds[i].context;
        if (feeds[i].logits) {
            context->rows.start = feeds[i].first_row;
            context->rows.count = feeds[i].end - feeds[i].first_row;
            context->counts.drafted_tokens += context->sequence.draft_count;
        }
    }
    workspace->feeds.count = 0;
    return TRV_OK;
}

trv_status trv_context_choose(const trv_context *context, trv_workspace *workspace,
                              const trv_sampling *sampling, int32_t *out_token) {
    const trv_sequence *sequence = &context->sequence;
    trv_history history = {sequence->tokens, sequence->step, sequence->answer_start};
    return trv_sampler_choose(&workspace->sampler, sampling, trv_context_next_logits(context),
                              history, out_token);
}

void trv_context_accept(trv_context *context, int32_t token) {
    trv_sequence *sequence = &context->sequence;
    trv_speculation_observe(&context->speculation, token);
    if (sequence->draft_count > 0 && sequence->tokens[sequence->step] == token) {
        sequence->draft_count--;
        sequence->step++;
        context->counts.accepted_tokens++;
        return;
    }

    context->rows.count = sequence->step - context->rows.start;
    trv_sequence_append(sequence, &token, 1);
}

static trv_status check_room(const trv_context *context, size_t count) {
    size_t step = context->sequence.step;
    size_t length = context->settings.length;
    TRV_REQUIRE(count <= length - step, TRV_OUT_OF_RANGE,
                "the context is too short: it has %zu of its %zu tokens, and %zu more do not fit",
                step, length, count);
    return TRV_OK;
}

static trv_status check_pending(const trv_context *context) {
    TRV_REQUIRE(context->sequence.step > 0, TRV_INVALID_ARGUMENT,
                "the context is empty: prefill at least one token first");
    return TRV_OK;
}

// One request to cancel fails one call.
static trv_status check_cancel(trv_context *context) {
    return atomic_exchange(&context->is_cancelled, false) ? trv_cancelled() : TRV_OK;
}

static trv_status withdraw_cancel(trv_context *context, trv_status status) {
    if (trv_status_code(status) == TRV_CANCELLED) {
        atomic_store(&context->is_cancelled, false);
    }
    return status;
}

// Computes up to `end`, with logits for the last `row_count` positions.
static trv_status compute(trv_context *context, size_t end, size_t row_count, float *out_logits) {
    trv_feed feed = {.context = context,
                     .next = TRV_MIN(context->sequence.cached, end - row_count),
                     .end = end,
                     .first_row = end - row_count,
                     .logits = out_logits,
                     .cancel = &context->is_cancelled};

    trv_workspace *workspace = NULL;
    TRV_TRY(trv_workspace_borrow(context->model, &workspace));
    trv_status status =
        TRV_ARRAY_PUSH(&context->model->runtime->allocator, &workspace->feeds, feed);
    if (!status) {
        status = trv_feeds_run(workspace, context->settings.chunk_size);
    }
    trv_workspace_return(workspace);
    return withdraw_cancel(context, status);
}

// Computes the tokens that were appended after `old_step`, and takes them back if that fails. With
// no logits wanted, the last one is left pending.
static trv_status finish_append(trv_context *context, size_t old_step, float *out_logits) {
    trv_sequence *sequence = &context->sequence;
    size_t step = sequence->step;
    trv_status status = out_logits ? compute(context, step, step - old_step, out_logits)
                                   : compute(context, step - (step > 0), 0, NULL);
    if (status) {
        trv_sequence_trim(sequence, old_step);
    } else if (!out_logits) {
        sequence->answer_start = step;
    }
    return status;
}

static trv_status append_tokens(trv_context *context, const int32_t *tokens, size_t count,
                                float *out_logits) {
    TRV_TRY(check_room(context, count));
    TRV_TRY(trv_model_check_tokens(context->model, tokens, count));
    TRV_TRY(check_cancel(context));

    size_t old_step = context->sequence.step;
    trv_context_drop_lookahead(context);
    trv_sequence_trim(&context->sequence, old_step);
    trv_sequence_append(&context->sequence, tokens, count);
    return finish_append(context, old_step, out_logits);
}

trv_status trv_context_prefill(trv_context *context, const int32_t *tokens, size_t count) {
    TRV_REQUIRE_ARGUMENT(context);
    return append_tokens(context, tokens, count, NULL);
}

trv_status trv_context_prefill_embeddings(trv_context *context, const float *embeddings,
                                          const float *per_layer, size_t count) {
    TRV_REQUIRE_ARGUMENT(context);
    TRV_REQUIRE_ARGUMENT(embeddings || count == 0);
    const trv_model_info *info = &context->model->info;
    TRV_REQUIRE(info->embedding_size > 0, TRV_UNSUPPORTED, "the model takes only token ids");
    TRV_REQUIRE(count == 0 || (per_layer != NULL) == (info->per_layer_embedding_size > 0),
                TRV_INVALID_ARGUMENT, "the model takes %zu per-layer values a token, and %s given",
                info->per_layer_embedding_size, per_layer ? "some were" : "none were");
    TRV_TRY(check_room(context, count));
    TRV_TRY(check_cancel(context));

    size_t old_step = context->sequence.step;
    trv_context_drop_lookahead(context);
    TRV_TRY(trv_sequence_append_embeddings(&context->sequence, embeddings, per_layer, count));
    return finish_append(context, old_step, NULL);
}

trv_status trv_context_decode_logits(trv_context *context, const int32_t *tokens, size_t count,
                                     float *out_logits, size_t capacity) {
    TRV_REQUIRE_ARGUMENT(context);
    TRV_REQUIRE_ARGUMENT(out_logits);
    size_t width = context->model->info.vocabulary_size;
    TRV_REQUIRE(TRV_MAX(count, 1) <= capacity / width, TRV_INVALID_ARGUMENT,
                "%zu rows of %zu logits do not fit in %zu floats", TRV_MAX(count, 1), width,
                capacity);
    if (count > 0) {
        return append_tokens(context, tokens, count, out_logits);
    }

    TRV_TRY(check_pending(context));
    TRV_TRY(check_cancel(context));
    return compute(context, context->sequence.step, 1, out_logits);
}

static trv_status check_member(trv_context *const *contexts, size_t index) {
    const trv_context *context = contexts[index];
    TRV_REQUIRE_ARGUMENT(context);
    TRV_REQUIRE(context->model == contexts[0]->model, TRV_INVALID_ARGUMENT,
                "it belongs to another model than the first");
    for (size_t i = 0; i < index; i++) {
        TRV_REQUIRE(contexts[i] != context, TRV_INVALID_ARGUMENT, "it is in the batch twice");
    }

    TRV_TRY(check_pending(context));
    return check_room(context, 1);
}

static trv_status choose_for_batch(trv_context *const *contexts, size_t count,
                                   trv_workspace *workspace, int32_t *out_tokens) {
    for (size_t i = 0; i < count; i++) {
        const atomic_bool *cancel = &contexts[i]->is_cancelled;
        if (atomic_load(cancel)) {
            return trv_cancelled();
        }

        trv_request request = {SIZE_MAX, SIZE_MAX, count, cancel, cancel};
        if (!trv_context_next_logits(contexts[i])) {
            TRV_TRY(trv_context_enqueue(contexts[i], workspace, &request));
        }
    }
    TRV_TRY(trv_contexts_run(workspace, contexts[0]->settings.chunk_size));

    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_context_choose(contexts[i], workspace, &contexts[i]->sampling, &out_tokens[i]));
    }
    return TRV_OK;
}

trv_status trv_context_decode_batch(trv_context *const *contexts, size_t count,
                                    int32_t *out_tokens) {
    if (count == 0) {
        return TRV_OK;
    }
    TRV_REQUIRE_ARGUMENT(contexts);
    TRV_REQUIRE_ARGUMENT(out_tokens);
    for (size_t i = 0; i < count; i++) {
        trv_status status = check_member(contexts, i);
        TRV_TRY(count > 1 ? trv_annotate(status, "context %zu of the batch", i) : status);
    }

    trv_workspace *workspace = NULL;
    TRV_TRY(trv_workspace_borrow(contexts[0]->model, &workspace));
    trv_status status = choose_for_batch(contexts, count, workspace, out_tokens);
    trv_workspace_return(workspace);

    for (size_t i = 0; i < count; i++) {
        if (status) {
            status = withdraw_cancel(contexts[i], status);
            out_tokens[i] = TRV_NO_TOKEN;
        } else {
            trv_context_accept(contexts[i], out_tokens[i]);
        }
    }
    return status;
}

trv_status trv_context_decode(trv_context *context, int32_t *out_token) {
    TRV_REQUIRE_ARGUMENT(out_token);
    *out_token = TRV_NO_TOKEN;
    TRV_REQUIRE_ARGUMENT(context);
    return trv_context_decode_batch(&context, 1, out_token);
}
