// A request to /v1/chat/completions or /v1/completions: what it asks for, and its answers so far.
#ifndef TRIVET_APPS_SERVER_COMPLETION_H
#define TRIVET_APPS_SERVER_COMPLETION_H

#include <trivet/generation.h>

#include "server/job.h"
#include "server/logprobs.h"
#include "server/reply.h"

// The parameters that the two routes share.
#define COMPLETION_KEYS                                                                     \
    "model stream stream_options n max_tokens stop seed temperature top_p top_k min_p "     \
    "presence_penalty frequency_penalty repetition_penalty logit_bias logprobs ignore_eos " \
    "response_format user "

extern const job_kind chat_job;
extern const job_kind text_completion_job;

typedef struct prompt {
    int32_t *tokens;
    size_t token_count;
    size_t character_count;
    buffer echo;   // The text that its choices start with.
    size_t scored; // Its tokens whose log-probabilities have been given.
    bool has_begun;
} prompt;

// A run of pieces, told apart from another by a hash of its tokens.
typedef struct trail {
    size_t count;
    uint64_t hash;
} trail;

typedef struct choice {
    reply parts;
    logprobs scores;           // Those that have not been sent.
    const char *finish_reason; // NULL until it has ended.

    // When its task has been put back and started again, the second is behind the first.
    trail taken;
    trail seen;

    // How much of each part a stream has sent. The arguments are the last of those calls'.
    size_t sent_reasoning;
    size_t sent_content;
    size_t sent_calls;
    size_t sent_arguments;
} choice;

typedef struct token_bias {
    int32_t token;
    float bias;
} token_bias;

typedef struct completion {
    bool is_chat;
    bool streams;
    bool streams_usage;
    bool scores_prompt;
    uint64_t id;
    int64_t created;

    prompt *prompts;
    size_t prompt_count;
    reply_rules rules;

    // The first two point into the others.
    trv_sampling sampling;
    trv_generation_options options;
    token_bias *biases;
    size_t bias_count;
    buffer stop_text;
    const char *stop_strings[MOST_STOP_STRINGS];
    buffer schema; // From `response_format`.
    buffer call_schema;

    // The rest is the engine's.
    size_t open_prompts;
    size_t running_prompts;
    choice *choices;   // Those of the first prompt, and then the next one's.
    buffer output;     // That has yet to be posted.
    size_t held_bytes; // Of text and log-probabilities in the choices, and not yet sent.
    size_t cached_tokens;
    size_t generated_tokens;
    size_t reasoning_tokens;
} completion;

// Reading a request: completion.c

// Becomes the job's state, with the shared parameters read but for `logprobs`. NULL if there is no
// memory.
completion *read_completion(job *work, field body, size_t prompt_count);
void free_completion(void *state);

// Appends the text's tokens to the prompt. `flags` are those of trv_tokenizer_encode.
void append_tokens(const job *work, field source, text_view text, uint32_t flags, prompt *to);
void check_prompt(const job *work, field source, const prompt *one);

// The text of a schema that has been written from `source`, once its size is checked.
const char *finish_schema(const buffer *schema, field source);

// Answering it: choices.c

// A generation for the prompt at `index` has started, for the first time or again.
void begin_answers(job *work, size_t index, size_t reused_tokens);

void add_piece(job *work, size_t index, const trv_piece *piece);
void add_prompt_score(job *work, size_t index, const trv_piece *piece);
bool prompt_is_answered(const completion *request, size_t index);

// Posts the rest of the answer, and finishes the job.
void finish_completion(job *work);

#endif
