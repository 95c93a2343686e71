// One candidate of a generation: turns its context's logits into pieces of text, and knows when it
// is over.
#ifndef TRV_LLM_ANSWER_H
#define TRV_LLM_ANSWER_H

#include "llm/constraint.h"
#include "llm/context.h"
#include "llm/stop_filter.h"
#include "text/detokenizer.h"

// What the answers of one generation share. The buffers serve the answer that is being pulled.
typedef struct trv_answer_rules {
    size_t max_tokens;
    trv_token_array stop_tokens;
    trv_stop_filter stop_strings;
    uint32_t text_flags; // As trv_tokenizer_decode takes them.

    trv_constraint_rules constraint;
    uint32_t *allowed; // A bit for each token.

    bool has_scores;
    trv_scored_token *alternatives;
    size_t alternative_count;
    trv_writer text; // Of the latest piece.
} trv_answer_rules;

typedef struct trv_answer {
    trv_answer_rules *rules;
    trv_context *context; // Retained.
    size_t token_count;
    bool is_finished;

    trv_constraint constraint;
    trv_detokenizer detokenizer;
    trv_writer held; // Text that may be the start of a stop string.
} trv_answer;

// Takes over the reference to the context. Free the answer after a failure too.
TRV_MUST_USE trv_status trv_answer_init(trv_answer *answer, trv_answer_rules *rules,
                                        trv_context *context);
void trv_answer_free(trv_answer *answer);

// How many more tokens its limit and its context allow.
size_t trv_answer_room(const trv_answer *answer);

// Samples a token from the logits that the context holds. On failure nothing has changed.
TRV_MUST_USE trv_status trv_answer_step(trv_answer *answer, trv_piece *piece);

// Ends the answer without a token.
TRV_MUST_USE trv_status trv_answer_end(trv_answer *answer, trv_finish_reason reason,
                                       trv_piece *piece);

#endif
