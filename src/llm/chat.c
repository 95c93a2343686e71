// A conversation, kept as the JSON that a chat template is given.
#include <trivet/chat.h>

#include "base/options.h"
#include "base/utf8.h"
#include "formats/json.h"
#include "llm/model.h"
#include "text/template/template.h"

struct trv_chat {
    trv_refcount references;
    trv_model *model;
    trv_template *template;
    char *variables;
    TRV_ARRAY(trv_string) messages; // The text of a JSON object each.

    trv_marked_text rendered;
    trv_token_array tokens;
    trv_prompt prompt;
};

static const trv_allocator *allocator_of(const trv_chat *chat) {
    return &chat->model->runtime->allocator;
}

void trv_chat_options_init_sized(trv_chat_options *options, size_t size) {
    trv_chat_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

static trv_status check_object(const trv_chat *chat, trv_string text) {
    trv_arena arena;
    trv_arena_init(&arena, allocator_of(chat));
    const trv_json *value = NULL;
    trv_status status = trv_json_parse(&arena, text, &value);
    if (!status) {
        status = trv_json_expect(value, TRV_JSON_OBJECT);
    }
    trv_arena_clear(&arena);
    return status;
}

static trv_status open_chat(trv_chat *chat, const trv_chat_options *options) {
    const trv_model_info *info = &chat->model->info;
    const char *source = options->chat_template ? options->chat_template : info->chat_template;
    TRV_REQUIRE(info->tokenizer, TRV_NOT_FOUND, "the model has no tokenizer");
    TRV_REQUIRE(source, TRV_NOT_FOUND, "the model has no chat template");

    trv_string variables = trv_string_of(options->variables ? options->variables : "{}");
    TRV_TRY(trv_annotate(check_object(chat, variables), "the template's variables"));
    TRV_TRY(TRV_ALLOCATED(chat->variables = trv_string_copy(allocator_of(chat), variables)));
    return trv_annotate(
        trv_template_parse(allocator_of(chat), trv_string_of(source), &chat->template),
        "the chat template");
}

trv_status trv_chat_create(trv_model *model, const trv_chat_options *options, trv_chat **out_chat) {
    TRV_REQUIRE_ARGUMENT(out_chat);
    *out_chat = NULL;
    TRV_REQUIRE_ARGUMENT(model);
    trv_chat_options own;
    trv_chat_options_init(&own);
    TRV_TRY(trv_options_copy(&own, options));

    trv_chat *chat = NULL;
    TRV_TRY(TRV_NEW(&model->runtime->allocator, chat, 1));
    chat->model = trv_model_retain(model);

    trv_status status = open_chat(chat, &own);
    if (status) {
        trv_chat_release(chat);
        return status;
    }
    *out_chat = chat;
    return TRV_OK;
}

trv_chat *trv_chat_retain(trv_chat *chat) {
    if (chat) {
        trv_refcount_retain(&chat->references);
    }
    return chat;
}

void trv_chat_release(trv_chat *chat) {
    if (!chat || !trv_refcount_release(&chat->references)) {
        return;
    }

    trv_model *model = chat->model;
    const trv_allocator *allocator = allocator_of(chat);
    trv_chat_remove(chat, 0, SIZE_MAX);
    trv_template_free(chat->template);
    trv_rendered_text_free(allocator, &chat->rendered);
    trv_free(allocator, chat->variables);
    trv_free(allocator, chat->messages.items);
    trv_free(allocator, chat->tokens.items);
    trv_free(allocator, chat);
    trv_model_release(model);
}

static trv_status keep_message(trv_chat *chat, trv_string json) {
    TRV_TRY(TRV_ARRAY_RESERVE(allocator_of(chat), &chat->messages, chat->messages.count + 1));
    TRV_TRY(TRV_ALLOCATED(json.data = trv_string_copy(allocator_of(chat), json)));
    chat->messages.items[chat->messages.count++] = json;
    return TRV_OK;
}

trv_status trv_chat_add(trv_chat *chat, const char *role, const char *content, size_t size) {
    TRV_REQUIRE_ARGUMENT(chat);
    TRV_REQUIRE_ARGUMENT(role);
    TRV_REQUIRE_ARGUMENT(content || size == 0);
    trv_string text = {content ? content : "", size};
    TRV_REQUIRE(trv_utf8_valid_size(text) == size, TRV_INVALID_DATA,
                "the message is not valid UTF-8 at byte %zu", trv_utf8_valid_size(text));

    trv_writer json = {allocator_of(chat)};
    trv_json_write_bracket(&json, '{');
    trv_json_write_key(&json, trv_string_of("role"));
    trv_json_write_string(&json, trv_string_of(role));
    trv_json_write_key(&json, trv_string_of("content"));
    trv_json_write_string(&json, text);
    trv_json_write_bracket(&json, '}');

    trv_status status = trv_writer_status(&json);
    if (!status) {
        status = keep_message(chat, trv_writer_string(&json));
    }
    trv_writer_free(&json);
    return status;
}

trv_status trv_chat_add_json(trv_chat *chat, const char *json, size_t size) {
    TRV_REQUIRE_ARGUMENT(chat);
    TRV_REQUIRE_ARGUMENT(json);
    trv_string text = {json, size};
    TRV_TRY(trv_annotate(check_object(chat, text), "message %zu", chat->messages.count));
    return keep_message(chat, text);
}

size_t trv_chat_message_count(const trv_chat *chat) {
    return chat ? chat->messages.count : 0;
}

void trv_chat_remove(trv_chat *chat, size_t start, size_t end) {
    end = TRV_MIN(end, trv_chat_message_count(chat));
    if (start >= end) {
        return;
    }

    trv_string *messages = chat->messages.items;
    for (size_t i = start; i < end; i++) {
        trv_free(allocator_of(chat), messages[i].data);
    }
    memmove(messages + start, messages + end, (chat->messages.count - end) * sizeof *messages);
    chat->messages.count -= end - start;
}

static trv_status parse_messages(const trv_chat *chat, trv_arena *arena, trv_json *out_array) {
    trv_json *items = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, items, chat->messages.count));
    for (size_t i = 0; i < chat->messages.count; i++) {
        const trv_json *message = NULL;
        TRV_TRY(trv_json_parse(arena, chat->messages.items[i], &message));
        items[i] = *message;
    }

    *out_array =
        (trv_json){.kind = TRV_JSON_ARRAY, .count = (uint32_t)chat->messages.count, .items = items};
    return TRV_OK;
}

// The variables that `transformers` sets from the tokenizer. Gives their number.
static size_t list_tokens(const trv_tokenizer *tokenizer, trv_template_token *out_tokens) {
    static const char *const names[TRV_TOKEN_ROLE_COUNT] = {
        [TRV_TOKEN_BEGIN] = "bos_token",
        [TRV_TOKEN_END] = "eos_token",
        [TRV_TOKEN_UNKNOWN] = "unk_token",
        [TRV_TOKEN_PADDING] = "pad_token",
    };

    size_t count = 0;
    for (trv_token_role role = 0; role < TRV_TOKEN_ROLE_COUNT; role++) {
        int32_t token = trv_token_with_role(tokenizer, role);
        if (token != TRV_NO_TOKEN) {
            out_tokens[count++] =
                (trv_template_token){trv_string_of(names[role]), trv_token_name(tokenizer, token)};
        }
    }
    return count;
}

static trv_status render(trv_chat *chat, trv_arena *arena) {
    trv_json messages;
    trv_template_token tokens[TRV_TOKEN_ROLE_COUNT];
    trv_template_input input = {.messages = &messages,
                                .tokens = tokens,
                                .token_count = list_tokens(chat->model->info.tokenizer, tokens)};
    TRV_TRY(parse_messages(chat, arena, &messages));
    TRV_TRY(trv_json_parse(arena, trv_string_of(chat->variables), &input.variables));

    TRV_TRY(trv_json_get_bool(input.variables, "continue_final_message",
                              &input.continue_final_message));
    input.add_generation_prompt = !input.continue_final_message;
    TRV_TRY(
        trv_json_get_bool(input.variables, "add_generation_prompt", &input.add_generation_prompt));
    return trv_template_render(chat->template, &input, allocator_of(chat), &chat->rendered);
}

trv_status trv_chat_render(trv_chat *chat, const trv_prompt **out_prompt) {
    TRV_REQUIRE_ARGUMENT(out_prompt);
    *out_prompt = NULL;
    TRV_REQUIRE_ARGUMENT(chat);
    trv_rendered_text_free(allocator_of(chat), &chat->rendered);
    chat->rendered = (trv_marked_text){0};
    chat->tokens.count = 0;

    trv_arena arena;
    trv_arena_init(&arena, allocator_of(chat));
    trv_status status = render(chat, &arena);
    trv_arena_clear(&arena);
    TRV_TRY(trv_annotate(status, "the chat template"));

    TRV_TRY(trv_tokenizer_append(chat->model->info.tokenizer, chat->rendered, 0, allocator_of(chat),
                                 &chat->tokens));
    chat->prompt = (trv_prompt){chat->rendered.text.data, chat->rendered.text.size,
                                chat->tokens.items, chat->tokens.count};
    *out_prompt = &chat->prompt;
    return TRV_OK;
}
