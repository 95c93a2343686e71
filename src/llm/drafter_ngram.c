// Drafting by lookup: finds the longest end of the context that also occurs earlier in it, and
// guesses that what followed then follows again. The grade is the length of that match.
#include "llm/context.h"

// Beyond this, a longer match says little more about which occurrence to follow.
#define LONGEST_MATCH 24

// How many tokens before `end` are the same as those before `count`.
static size_t match_length(const int32_t *tokens, size_t end, size_t count) {
    size_t length = 0;
    while (length < TRV_MIN(end, LONGEST_MATCH) &&
           tokens[end - 1 - length] == tokens[count - 1 - length]) {
        length++;
    }
    return length;
}

static trv_status guess_by_lookup(const trv_guess_request *request, trv_guess *guess) {
    const int32_t *tokens = request->context->sequence.tokens;
    size_t count = request->context->sequence.step;

    size_t best_end = 0;
    size_t best_length = 0;
    for (size_t end = count - 1; end > 0 && best_length < LONGEST_MATCH; end--) {
        size_t length = match_length(tokens, end, count);
        if (length > best_length) {
            best_end = end;
            best_length = length;
        }
    }
    if (best_length == 0) {
        return TRV_OK;
    }

    // A match that runs into the end is a loop, and the guess goes on from itself.
    guess->grade = best_length - 1;
    for (size_t from = best_end; guess->count < request->most; from++) {
        int32_t token = from < count ? tokens[from] : guess->tokens[from - count];
        if (token < 0) {
            break;
        }
        guess->tokens[guess->count++] = token;
    }
    return TRV_OK;
}

static trv_status open_lookup(trv_model *model, trv_model *draft_model, trv_context **out_context) {
    (void)model;
    (void)out_context;
    TRV_REQUIRE(!draft_model, TRV_INVALID_ARGUMENT, "the n-gram drafter takes no draft model");
    return TRV_OK;
}

const trv_drafter_methods trv_ngram_drafter = {
    .open = open_lookup,
    .guess = guess_by_lookup,
    .is_free = true,
    .hit_rates = {0.12, 0.25, 0.4, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.9},
    .cost = 0.2,
};
