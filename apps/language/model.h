// A loaded language model with one context, set up as the shared options say.
#ifndef TRIVET_APPS_LANGUAGE_MODEL_H
#define TRIVET_APPS_LANGUAGE_MODEL_H

#include <trivet/context.h>

#include "input.h"

typedef struct language_model {
    const char *path;
    trv_session *session;
    trv_model *model;
    const trv_model_info *info;
    trv_context *context;
} language_model;

// -c, --quant, --kv, --chunk and --static; and --draft with its relatives.
extern const option model_options[];
extern const option draft_options[];
bool chunk_is_given(void);

// What --quant says.
trv_dtype chosen_weight_dtype(void);

typedef enum model_use {
    WITH_TEXT,
    WITH_TEXT_IF_POSSIBLE, // A tokenizer of an unsupported kind is left out, with a note.
    TO_DESCRIBE,           // The same, and there is no context, so it may be a drafter head.
    WITH_TOKENS_ONLY,
} model_use;

// Loads the model of that name, downloading it if need be, calls `job` and releases everything.
TRV_MUST_USE trv_status with_language_model(const char *name, model_use use,
                                            trv_status (*job)(language_model *, void *user),
                                            void *user);

// The language-model sides of `bench`, with its options, and of `inspect`.
extern const option token_bench_options[];
TRV_MUST_USE trv_status bench_language_model(const char *name, size_t runs, bool wants_profile);
TRV_MUST_USE trv_status inspect_language_model(const char *name, bool shows_graph, bool shows_plan);

// The same in steps, for several models in one session. A limit of 0 on the KV cache means the
// machine's memory. Close the model after a failure too.
TRV_MUST_USE trv_status open_language_model(trv_session *session, const char *path,
                                            uint64_t kv_limit, language_model *out_loaded);
void close_language_model(language_model *loaded);

typedef struct token_list {
    const int32_t *items;
    size_t count;
} token_list;

// One line, with spaces between the ids.
void print_ids(token_list tokens);

// The tokens last as long as the command.
TRV_MUST_USE trv_status encode_text(const trv_tokenizer *tokenizer, input_text text, uint32_t flags,
                                    token_list *out_tokens);

// What a logit exceeds its log-probability by.
double log_sum_exp(const float *logits, size_t count);

#endif
