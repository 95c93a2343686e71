// A drafter guesses the tokens that follow a context's pending one. A wrong guess costs only time.
#ifndef TRV_LLM_DRAFTER_H
#define TRV_LLM_DRAFTER_H

#include <trivet/context.h>

#include "base/limits.h"
#include "llm/workspace.h"

// Guesses of one grade are taken to be right equally often. Each token of a guess is one grade
// above the one before it, up to the last.
#define TRV_GRADE_COUNT 10

typedef struct trv_guess {
    int32_t tokens[TRV_LIMIT_DRAFT_LENGTH];
    size_t count;
    size_t grade; // Of the first token.
} trv_guess;

typedef struct trv_guess_request {
    const trv_context *context;
    trv_workspace
        *workspace; // Of the context's model. Its tensors are free, and its feeds are not.
    size_t most;
    const atomic_bool *cancel; // May be NULL.
} trv_guess_request;

typedef struct trv_drafter_methods {
    // Checks that it can draft for the model. It may make a context of its own.
    trv_status (*open)(trv_model *model, trv_model *draft_model, trv_context **out_context);

    // `guess` starts empty, and may stay so.
    trv_status (*guess)(const trv_guess_request *request, trv_guess *guess);

    // Guessing takes no time worth counting, so it can go on while its guesses are not used.
    bool is_free;

    // What to expect before anything is measured: how often each grade is right, and what one
    // drafted token adds to the time of a step.
    double hit_rates[TRV_GRADE_COUNT];
    double cost;
} trv_drafter_methods;

extern const trv_drafter_methods trv_ngram_drafter;
extern const trv_drafter_methods trv_model_drafter;
extern const trv_drafter_methods trv_head_drafter;

#endif
