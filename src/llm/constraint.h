// Which grammar holds at each place of an answer: one for all of it, one for the value after each
// occurrence of a trigger, or both, and then the answer fits the first or starts with the trigger.
#ifndef TRV_LLM_CONSTRAINT_H
#define TRV_LLM_CONSTRAINT_H

#include "text/grammar.h"

// Either grammar may be NULL.
typedef struct trv_constraint_rules {
    const trv_tokenizer *tokenizer;
    trv_grammar *whole;
    trv_grammar *triggered;
    trv_string trigger;
} trv_constraint_rules;

typedef struct trv_constraint {
    const trv_constraint_rules *rules;
    trv_matcher *whole;
    trv_matcher *triggered;
    trv_matcher *active;     // One of the two, or NULL outside a value.
    size_t trigger_progress; // The bytes of the trigger that the text ends in.
    bool is_opening;         // Those are all of the answer, which may not go on as free text.
} trv_constraint;

// Free it after a failure too.
TRV_MUST_USE trv_status trv_constraint_init(trv_constraint *constraint,
                                            const trv_constraint_rules *rules);
void trv_constraint_free(trv_constraint *constraint);

// Looks for the trigger, or in free text a start of it, at the end of the prompt.
void trv_constraint_follow_prompt(trv_constraint *constraint, const int32_t *prompt, size_t count);

// False if any token may come next. Otherwise the two calls below say which, as a matcher's do.
static inline bool trv_constraint_holds(const trv_constraint *constraint) {
    return constraint->active || constraint->is_opening;
}

void trv_constraint_fill_mask(trv_constraint *constraint, uint32_t *mask, size_t word_count);
bool trv_constraint_may_end(const trv_constraint *constraint);

// Moves past a token that was allowed. False if it completes the answer.
bool trv_constraint_accept(trv_constraint *constraint, int32_t token);

#endif
