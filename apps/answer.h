// What `generate` and `chat` share: the sampler's options, the chat template's, and one answer that
// Ctrl-C can stop.
#ifndef TRIVET_APPS_ANSWER_H
#define TRIVET_APPS_ANSWER_H

#include <trivet/chat.h>
#include <trivet/generation.h>

#include "language_model.h"

// -n, --stop, --json-schema, --stats and the like; --temp and the like; --system, --var and
// --template.
extern const option answer_options[];
extern const option sampling_options[];
extern const option template_options[];

// Lays the options that were given over the context's own sampling settings. Without --seed, picks
// a new seed if asked to.
TRV_MUST_USE trv_status apply_sampling(trv_context *context, bool new_seed);
bool seed_is_given(void);

TRV_MUST_USE trv_status prepare_generation(trv_generation_options *out_options);

// A chat without messages, and the system prompt that it should start with, or NULL.
TRV_MUST_USE trv_status create_chat(trv_model *model, trv_chat **out_chat);
const char *system_prompt(void);

// Whether the model or the options give a template, and whether any option needs one.
bool has_template(const trv_model_info *info);
bool wants_template(void);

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
