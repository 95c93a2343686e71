// Chat templates: the Jinja programs that turn a conversation into a model's prompt, rendered as
// `transformers` renders them.
//
// A template never changes once it is parsed, so any number of threads may render it at once.
#ifndef TRV_TEXT_TEMPLATE_TEMPLATE_H
#define TRV_TEXT_TEMPLATE_TEMPLATE_H

#include <time.h>

#include "text/tokenizer.h"

struct trv_json;

typedef struct trv_template trv_template;

// A variable that holds text of the model's own, such as bos_token.
typedef struct trv_template_token {
    trv_string name;
    trv_string text;
} trv_template_token;

// Every pointer may be NULL.
typedef struct trv_template_input {
    // Arrays. Their strings are reported in the output's spans, except for a message's role when it
    // is one plain word, since some templates spell a control token from it.
    const struct trv_json *messages;
    const struct trv_json *tools;
    const struct trv_json *documents;

    const trv_template_token *tokens;
    size_t token_count;

    // An object of further variables, such as enable_thinking. They override the tokens. Members
    // named "tools" and "documents" stand for the arrays above.
    const struct trv_json *variables;

    bool add_generation_prompt;

    // Ends the text with the last message's content, so that the model goes on with that message.
    bool continue_final_message;

    // What strftime_now formats. NULL means the local time.
    const struct tm *now;
} trv_template_input;

// Copies what it needs of `source`. The allocator must outlive the template.
TRV_MUST_USE trv_status trv_template_parse(const trv_allocator *allocator, trv_string source,
                                           trv_template **out_template);
void trv_template_free(trv_template *template);

// The text is followed by a NUL, and its spans are the bytes that came from messages, tools or
// documents. The template's raise_exception gives TRV_CHECK_FAILED, and its other faults
// TRV_INVALID_DATA.
TRV_MUST_USE trv_status trv_template_render(const trv_template *template,
                                            const trv_template_input *input,
                                            const trv_allocator *allocator,
                                            trv_marked_text *out_rendered);
void trv_rendered_text_free(const trv_allocator *allocator, trv_marked_text *rendered);

#endif
