// When to draft, and how many tokens: from how often the drafter has been right, and from what its
// drafts have cost on this machine.
#ifndef TRV_LLM_SPECULATION_H
#define TRV_LLM_SPECULATION_H

#include "llm/drafter.h"

struct trv_request;

typedef struct trv_speculation {
    const trv_drafter_methods *drafter; // NULL if there is none.
    trv_context *context;               // The drafter's own, or NULL.

    // The last guess, whether or not it became a draft, and how much of it has come true.
    trv_guess guess;
    size_t confirmed;
    double hit_rates[TRV_GRADE_COUNT];
    size_t sample_counts[TRV_GRADE_COUNT];

    double step_seconds;   // Of a step without a draft. 0 until one is timed.
    double guess_seconds;  // Of the last guess.
    double cost;           // What one drafted token adds, as a share of such a step.
    size_t drafting_steps; // In a row.
    size_t idle_steps;     // In a row.
    size_t patience;       // The idle steps after which a drafter that is not free is tried again.
} trv_speculation;

TRV_MUST_USE trv_status trv_speculation_init(trv_speculation *speculation, trv_model *model,
                                             const trv_context_settings *settings);
void trv_speculation_free(trv_speculation *speculation);

// Puts up to `most` drafts after the context's step, where its tokens end.
TRV_MUST_USE trv_status trv_speculation_draft(trv_context *context, trv_workspace *workspace,
                                              const struct trv_request *request, size_t most);

// Learns from the time of a run that held only the context's pending token and its drafts.
void trv_speculation_time(trv_context *context, double seconds);

// Learns from the token that really came next.
void trv_speculation_observe(trv_speculation *speculation, int32_t token);

// The last guess was for tokens that have since changed.
static inline void trv_speculation_forget(trv_speculation *speculation) {
    speculation->guess.count = 0;
}

#endif
