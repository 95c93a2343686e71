// From a sampled token to a piece: the grammar, the text, and the reasons to stop.
#include "llm/answer.h"

#include <math.h>

// Room for the text of nearly any token, so that the buffers do not grow while decoding.
#define TEXT_ROOM 1024

// A byte that makes no character becomes U+FFFD, and the detokenizer may hold a few more.
#define TEXT_PER_BYTE 3
#define TEXT_SLACK 32

#define WORD_BITS 32

// After this, the writers cannot fail on a token of that many bytes.
static trv_status reserve_text(trv_answer *answer, size_t token_size) {
    size_t size = answer->held.bytes.count + TEXT_PER_BYTE * token_size + TEXT_SLACK;
    TRV_TRY(TRV_ARRAY_RESERVE(answer->held.allocator, &answer->held.bytes, size));
    return TRV_ARRAY_RESERVE(answer->held.allocator, &answer->rules->text.bytes, size);
}

trv_status trv_answer_init(trv_answer *answer, trv_answer_rules *rules, trv_context *context) {
    const trv_model *model = context->model;
    *answer =
        (trv_answer){.rules = rules, .context = context, .held = {&model->runtime->allocator}};
    if (model->info.tokenizer) {
        answer->detokenizer = trv_detokenizer_continue(model->info.tokenizer, rules->text_flags);
    }
    TRV_TRY(trv_constraint_init(&answer->constraint, &rules->constraint));
    return reserve_text(answer, TEXT_ROOM);
}

void trv_answer_free(trv_answer *answer) {
    trv_constraint_free(&answer->constraint);
    trv_writer_free(&answer->held);
    trv_context_release(answer->context);
}

size_t trv_answer_room(const trv_answer *answer) {
    const trv_context *context = answer->context;
    return TRV_MIN(answer->rules->max_tokens - answer->token_count,
                   context->settings.length - context->sequence.step);
}

static bool is_stop_token(const trv_answer_rules *rules, int32_t token) {
    for (size_t i = 0; i < rules->stop_tokens.count; i++) {
        if (rules->stop_tokens.items[i] == token) {
            return true;
        }
    }
    return false;
}

// The grammar's tokens, with the stop tokens allowed exactly when the value is whole.
static void find_allowed(trv_answer *answer, size_t vocabulary_size) {
    const trv_answer_rules *rules = answer->rules;
    trv_constraint_fill_mask(&answer->constraint, rules->allowed,
                             trv_divide_up(vocabulary_size, WORD_BITS));

    bool may_end = trv_constraint_may_end(&answer->constraint);
    for (size_t i = 0; i < rules->stop_tokens.count; i++) {
        size_t token = (size_t)rules->stop_tokens.items[i];
        if (token < vocabulary_size) {
            uint32_t bit = UINT32_C(1) << token % WORD_BITS;
            uint32_t *word = &rules->allowed[token / WORD_BITS];
            *word = may_end ? *word | bit : *word & ~bit;
        }
    }
}

// Runs the caller's own mask first, so that the grammar has the last word.
static trv_status mask_by_grammar(void *user, const trv_mask_request *request) {
    trv_answer *answer = user;
    const trv_sampling *sampling = &answer->context->sampling;
    if (sampling->mask) {
        TRV_TRY(sampling->mask(sampling->mask_user, request));
    }

    find_allowed(answer, request->vocabulary_size);
    for (size_t start = 0; start < request->vocabulary_size; start += WORD_BITS) {
        uint32_t forbidden = ~answer->rules->allowed[start / WORD_BITS];
        size_t count = TRV_MIN(WORD_BITS, request->vocabulary_size - start);
        for (size_t i = 0; i < count && forbidden != 0; i++) {
            request->logits[start + i] =
                forbidden >> i & 1 ? -INFINITY : request->logits[start + i];
        }
    }
    return TRV_OK;
}

static trv_status sample(trv_answer *answer, trv_piece *piece) {
    const trv_context *context = answer->context;
    const trv_answer_rules *rules = answer->rules;
    trv_sampling sampling = context->sampling;
    if (trv_constraint_holds(&answer->constraint)) {
        sampling.mask = mask_by_grammar;
        sampling.mask_user = answer;
    }

    trv_workspace *workspace = NULL;
    TRV_TRY(trv_workspace_borrow(context->model, &workspace));
    trv_status status = trv_context_choose(context, workspace, &sampling, &piece->token);
    piece->logits = trv_context_next_logits(context);
    if (!status && rules->has_scores) {
        piece->log_probability = trv_sampler_score(&workspace->sampler, piece->logits, piece->token,
                                                   rules->alternatives, rules->alternative_count);
        piece->alternatives = rules->alternatives;
        piece->alternative_count = rules->alternative_count;
    }
    trv_workspace_return(workspace);
    return status;
}

// Moves to the piece the text that cannot be part of a stop string, and at the end all of it.
static void release_text(trv_answer *answer, trv_finish_reason reason, trv_piece *piece) {
    trv_writer *held = &answer->held;
    if (reason != TRV_FINISH_NONE && answer->detokenizer.tokenizer) {
        trv_detokenizer_finish(&answer->detokenizer, held);
    }

    bool is_stopped = false;
    trv_string text = trv_writer_string(held);
    size_t size = trv_stop_filter_pass(answer->rules->stop_strings, text, &is_stopped);
    size = reason != TRV_FINISH_NONE && !is_stopped ? text.size : size;

    char *out = answer->rules->text.bytes.items;
    memcpy(out, text.data, size);
    out[size] = '\0';
    memmove(held->bytes.items, text.data + size, text.size - size);
    trv_writer_truncate(held, text.size - size);

    piece->text = out;
    piece->text_size = size;
    piece->finish_reason = is_stopped ? TRV_FINISH_STOP : reason;
    answer->is_finished = piece->finish_reason != TRV_FINISH_NONE;
}

// Takes in a token that is not a stop token.
static trv_finish_reason extend(trv_answer *answer, int32_t token) {
    if (answer->detokenizer.tokenizer) {
        trv_detokenizer_push(&answer->detokenizer, token, &answer->held);
    }

    if (!trv_constraint_accept(&answer->constraint, token)) {
        return TRV_FINISH_STOP;
    }
    return trv_answer_room(answer) == 0 ? TRV_FINISH_LENGTH : TRV_FINISH_NONE;
}

trv_status trv_answer_step(trv_answer *answer, trv_piece *piece) {
    TRV_TRY(sample(answer, piece));
    const trv_tokenizer *tokenizer = answer->detokenizer.tokenizer;
    TRV_TRY(reserve_text(answer, tokenizer ? trv_token_bytes(tokenizer, piece->token).size : 0));

    trv_context_accept(answer->context, piece->token);
    answer->token_count++;
    bool stops = is_stop_token(answer->rules, piece->token);
    release_text(answer, stops ? TRV_FINISH_STOP : extend(answer, piece->token), piece);
    return TRV_OK;
}

trv_status trv_answer_end(trv_answer *answer, trv_finish_reason reason, trv_piece *piece) {
    TRV_TRY(reserve_text(answer, 0));
    piece->token = TRV_NO_TOKEN;
    release_text(answer, reason, piece);
    return TRV_OK;
}
