// A chat: a list of messages, and the prompt that a model's chat template makes of them.
//
// Whatever a message holds stays text: only the template itself can write a control token. A chat
// serves one thread at a time.
#ifndef TRIVET_CHAT_H
#define TRIVET_CHAT_H

#include <trivet/model.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_chat trv_chat;

typedef struct trv_chat_options {
    size_t size;

    // Jinja text, in place of the model's own.
    const char *chat_template;

    // A JSON object of further variables for the template, as in {"enable_thinking": false} or
    // {"tools": [...]}. `add_generation_prompt` is true unless it is given here.
    const char *variables;
} trv_chat_options;

TRV_API void trv_chat_options_init_sized(trv_chat_options *options, size_t size);
#define trv_chat_options_init(options) \
    trv_chat_options_init_sized(options, sizeof(trv_chat_options))

// Fails with TRV_NOT_FOUND if there is no template or no tokenizer.
TRV_API TRV_MUST_USE trv_status trv_chat_create(trv_model *model, const trv_chat_options *options,
                                                trv_chat **out_chat);
TRV_API trv_chat *trv_chat_retain(trv_chat *chat);
TRV_API void trv_chat_release(trv_chat *chat);

// Appends a message of `size` bytes of UTF-8. Roles are "system", "user", "assistant" and so on.
TRV_API TRV_MUST_USE trv_status trv_chat_add(trv_chat *chat, const char *role, const char *content,
                                             size_t size);

// Appends a message with any fields, such as tool calls, given as a JSON object.
TRV_API TRV_MUST_USE trv_status trv_chat_add_json(trv_chat *chat, const char *json, size_t size);

TRV_API size_t trv_chat_message_count(const trv_chat *chat);

// Removes the messages from `start` up to `end`, both clamped to the list.
TRV_API void trv_chat_remove(trv_chat *chat, size_t start, size_t end);

typedef struct trv_prompt {
    const char *text; // With a NUL that is not counted.
    size_t text_size;
    const int32_t *tokens;
    size_t token_count;
} trv_prompt;

// The whole conversation, for trv_generation_create. Valid until the chat is next rendered.
TRV_API TRV_MUST_USE trv_status trv_chat_render(trv_chat *chat, const trv_prompt **out_prompt);

TRV_END_DECLARATIONS

#endif
