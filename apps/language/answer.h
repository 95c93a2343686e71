// What `generate` and `chat` share: one answer, which Ctrl-C can stop.
#ifndef TRIVET_APPS_LANGUAGE_ANSWER_H
#define TRIVET_APPS_LANGUAGE_ANSWER_H

#include <trivet/generation.h>

#include "language/model.h"

// -n, --stop, --json-schema, --stats and the like.
extern const option answer_options[];
TRV_MUST_USE trv_status prepare_generation(trv_generation_options *out_options);

// One candidate's answer.
typedef struct answer {
    char *text;
    size_t text_size;
    int32_t *tokens;
    size_t token_count;
    float *logits; // A row for each token, if they were asked for.
    trv_finish_reason finish_reason;
} answer;

typedef struct answer_request {
    token_list prompt;
    const trv_generation_options *options;
    bool stream; // Print the text as it comes.
    bool keep_logits;
} answer_request;

// Fills an answer for each candidate, which the caller frees even after an error. Ctrl-C ends them
// with TRV_FINISH_CANCELLED.
TRV_MUST_USE trv_status generate_answers(trv_context *context, const answer_request *request,
                                         answer *answers, trv_generation_counts *out_counts);
void free_answer(answer *one);

// Prints speeds and the drafts' acceptance rate to stderr, if --stats was given.
void report_statistics(const trv_generation_counts *counts);

#endif
