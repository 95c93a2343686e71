// A context's life, its settings, and the changes to its tokens that compute nothing.
#include "llm/context.h"

#include "base/limits.h"
#include "base/options.h"

void trv_context_settings_init_sized(trv_context_settings *settings, size_t size) {
    trv_context_settings defaults = {.size = sizeof defaults, .chunk_size = 512, .draft_length = 7};
    trv_options_fill(settings, size, &defaults);
}

static trv_status resolve_settings(const trv_context *context, const trv_context_settings *given,
                                   trv_context_settings *out_settings) {
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    TRV_TRY(trv_options_copy(&settings, given));

    size_t most = context->model->info.context_length;
    settings.length = settings.length ? settings.length : most;
    TRV_REQUIRE(settings.length <= most, TRV_OUT_OF_RANGE,
                "a context of %zu tokens was asked for, and the model's limit is %zu",
                settings.length, most);
    TRV_REQUIRE(settings.length >= context->sequence.step, TRV_OUT_OF_RANGE,
                "a length of %zu was asked for, and the context already holds %zu tokens",
                settings.length, context->sequence.step);
    TRV_REQUIRE(settings.chunk_size > 0, TRV_INVALID_ARGUMENT,
                "expected a chunk size of 1 or more, found 0");
    TRV_REQUIRE(settings.draft_length <= TRV_LIMIT_DRAFT_LENGTH, TRV_OUT_OF_RANGE,
                "drafts of %zu tokens were asked for, and the limit is %d", settings.draft_length,
                TRV_LIMIT_DRAFT_LENGTH);

    settings.chunk_size = TRV_MIN(settings.chunk_size, TRV_LIMIT_CONTEXT_LENGTH);
    *out_settings = settings;
    return TRV_OK;
}

trv_status trv_context_set_settings(trv_context *context, const trv_context_settings *settings) {
    TRV_REQUIRE_ARGUMENT(context);
    trv_context_settings resolved;
    TRV_TRY(resolve_settings(context, settings, &resolved));

    if (resolved.drafter != context->settings.drafter ||
        resolved.draft_model != context->settings.draft_model) {
        trv_speculation speculation;
        TRV_TRY(trv_speculation_init(&speculation, context->model, &resolved));
        trv_speculation_free(&context->speculation);
        context->speculation = speculation;
    }

    if (context->sequence.count > resolved.length) {
        trv_context_drop_lookahead(context);
        trv_sequence_trim(&context->sequence, resolved.length);
    }
    trv_model_retain(resolved.draft_model);
    trv_model_release(context->settings.draft_model);
    context->settings = resolved;
    return TRV_OK;
}

trv_status trv_context_create(trv_model *model, const trv_context_settings *settings,
                              trv_context **out_context) {
    TRV_REQUIRE_ARGUMENT(out_context);
    *out_context = NULL;
    TRV_REQUIRE_ARGUMENT(model);
    TRV_REQUIRE(!trv_model_is_head(model), TRV_INVALID_ARGUMENT,
                "the model is a drafter head, which only drafts for its main model");

    trv_context *context = NULL;
    TRV_TRY(TRV_NEW(&model->runtime->allocator, context, 1));
    context->model = trv_model_retain(model);
    context->sampling = model->sampling;

    trv_status status = trv_sequence_init(&context->sequence, model);
    if (!status) {
        status = trv_context_set_settings(context, settings);
    }
    if (status) {
        trv_context_release(context);
        return status;
    }
    *out_context = context;
    return TRV_OK;
}

trv_context *trv_context_retain(trv_context *context) {
    if (context) {
        trv_refcount_retain(&context->references);
    }
    return context;
}

void trv_context_release(trv_context *context) {
    if (!context || !trv_refcount_release(&context->references)) {
        return;
    }

    trv_model *model = context->model;
    trv_speculation_free(&context->speculation);
    trv_sequence_free(&context->sequence);
    trv_model_release(context->settings.draft_model);
    trv_free(&model->runtime->allocator, context->rows.logits);
    trv_free(&model->runtime->allocator, context);
    trv_model_release(model);
}

trv_model *trv_context_model(const trv_context *context) {
    return context ? context->model : NULL;
}

void trv_context_get_settings_sized(const trv_context *context, trv_context_settings *out_settings,
                                    size_t size) {
    trv_options_fill(out_settings, size, context ? &context->settings : NULL);
}

void trv_context_get_sampling_sized(const trv_context *context, trv_sampling *out_sampling,
                                    size_t size) {
    trv_options_fill(out_sampling, size, context ? &context->sampling : NULL);
}

trv_status trv_context_set_sampling(trv_context *context, const trv_sampling *sampling) {
    TRV_REQUIRE_ARGUMENT(context);
    return trv_sampling_resolve(sampling ? sampling : &context->model->sampling,
                                &context->sampling);
}

const trv_context_counts *trv_context_get_counts(const trv_context *context) {
    return context ? &context->counts : NULL;
}

void trv_context_cancel(trv_context *context) {
    if (context) {
        bool must_agree = context->model->communicator != NULL;
        atomic_store(must_agree ? &context->wants_cancel : &context->is_cancelled, true);
    }
}

size_t trv_context_step(const trv_context *context) {
    return context ? context->sequence.step : 0;
}

const int32_t *trv_context_tokens(const trv_context *context) {
    return context ? context->sequence.tokens : NULL;
}

void trv_context_drop_lookahead(trv_context *context) {
    trv_sequence *sequence = &context->sequence;
    trv_sequence_cut(sequence, sequence->count - sequence->draft_count);
    trv_speculation_forget(&context->speculation);
    context->rows.count = 0;
}

trv_status trv_context_set_step(trv_context *context, size_t step) {
    TRV_REQUIRE_ARGUMENT(context);
    size_t known = context->sequence.count - context->sequence.draft_count;
    TRV_REQUIRE(step <= known, TRV_OUT_OF_RANGE,
                "step %zu was asked for, and the context has seen %zu tokens", step, known);

    trv_context_drop_lookahead(context);
    context->sequence.step = step;
    return TRV_OK;
}

size_t trv_context_reuse_prefix(trv_context *context, const int32_t *tokens, size_t count) {
    if (!context) {
        return 0;
    }

    trv_sequence *sequence = &context->sequence;
    trv_context_drop_lookahead(context);

    size_t most = tokens ? TRV_MIN(count, sequence->count) : 0;
    size_t shared = 0;
    while (shared < most && tokens[shared] >= 0 && tokens[shared] == sequence->tokens[shared]) {
        shared++;
    }
    sequence->step = shared;
    return shared;
}

void trv_context_reset(trv_context *context) {
    if (context) {
        trv_context_drop_lookahead(context);
        trv_sequence_trim(&context->sequence, 0);
        trv_context_reset(context->speculation.context);
    }
}

// The floats in a row of hidden states.
static size_t hidden_size(const trv_model *model) {
    return trv_size_or(model->interface.extents.of[TRV_EXTENT_EMBEDDING], 0);
}

trv_status trv_context_reserve_rows(trv_context *context, size_t count) {
    if (count <= context->rows.capacity) {
        return TRV_OK;
    }

    const trv_model *model = context->model;
    size_t logit_count = count * model->info.vocabulary_size;
    float *logits = NULL;
    TRV_TRY(TRV_NEW_ALIGNED(&model->runtime->allocator, logits,
                            logit_count + count * hidden_size(model)));
    memset(logits + logit_count, 0, count * hidden_size(model) * sizeof *logits);

    trv_context_drop_lookahead(context);
    trv_free(&model->runtime->allocator, context->rows.logits);
    context->rows = (trv_held_rows){logits, logits + logit_count, count, 0, 0};
    return TRV_OK;
}

trv_status trv_context_assign(trv_context *context, const trv_context *source) {
    size_t pending = source->sequence.step - 1;
    size_t row = trv_context_find_row(source, pending);
    if (row != SIZE_MAX) {
        TRV_TRY(trv_context_reserve_rows(context, 1));
    }
    TRV_TRY(trv_sequence_assign(&context->sequence, &source->sequence));
    trv_context_drop_lookahead(context);
    if (row == SIZE_MAX) {
        return TRV_OK;
    }

    trv_held_rows *rows = &context->rows;
    size_t width = context->model->info.vocabulary_size;
    size_t hidden_width = hidden_size(context->model);
    memcpy(rows->logits, source->rows.logits + row * width, width * sizeof(float));
    memcpy(rows->hidden, source->rows.hidden + row * hidden_width, hidden_width * sizeof(float));
    rows->start = pending;
    rows->count = 1;
    return TRV_OK;
}

void trv_context_swap_tokens(trv_context *a, trv_context *b) {
    trv_context_drop_lookahead(a);
    trv_context_drop_lookahead(b);

    trv_sequence sequence = a->sequence;
    a->sequence = b->sequence;
    b->sequence = sequence;
}

trv_status trv_context_create_like(const trv_context *source, size_t offset,
                                   trv_context **out_context) {
    TRV_TRY(trv_context_create(source->model, &source->settings, out_context));
    (*out_context)->sampling = source->sampling;
    (*out_context)->sampling.candidate += (uint32_t)offset;
    return TRV_OK;
}

trv_status trv_context_fork(const trv_context *context, size_t count,
                            trv_context **out_candidates) {
    TRV_REQUIRE_ARGUMENT(out_candidates);
    TRV_REQUIRE(count <= TRV_LIMIT_CANDIDATES, TRV_OUT_OF_RANGE,
                "%zu candidates were asked for, and the limit is %d", count, TRV_LIMIT_CANDIDATES);
    memset(out_candidates, 0, count * sizeof *out_candidates);
    TRV_REQUIRE_ARGUMENT(context);

    trv_status status = TRV_OK;
    for (size_t i = 0; i < count && !status; i++) {
        status = trv_context_create_like(context, i, &out_candidates[i]);
        if (!status) {
            status = trv_context_assign(out_candidates[i], context);
        }
    }

    for (size_t i = 0; i < count && status; i++) {
        trv_context_release(out_candidates[i]);
        out_candidates[i] = NULL;
    }
    return status;
}

trv_status trv_context_clone(const trv_context *context, trv_context **out_clone) {
    TRV_REQUIRE_ARGUMENT(out_clone);
    return trv_context_fork(context, 1, out_clone);
}
