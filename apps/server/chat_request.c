// Reads a request to /v1/chat/completions, and makes its prompt.
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "server/completion.h"
#include "server/messages.h"
#include "server/tools.h"

// Hints and labels, which change no answer at OpenAI either.
#define HINT_KEYS                                                          \
    "metadata service_tier safety_identifier prediction prompt_cache_key " \
    "prompt_cache_options prompt_cache_retention "

#define CHAT_KEYS                                                                        \
    "messages max_completion_tokens top_logprobs tools tool_choice parallel_tool_calls " \
    "chat_template_kwargs reasoning_effort modalities store"

// Whether the template itself describes tools, and asks for calls in the form that reply.c reads.
static bool writes_tools(const char *template) {
    return strstr(template, CALL_OPENING) && !strstr(template, "<function=");
}

static void read_limits(completion *request, field body) {
    trv_generation_options *options = &request->options;
    read_count(member_of(body, "max_tokens"), 1, INT32_MAX, &options->max_tokens);
    read_count(member_of(body, "max_completion_tokens"), 1, INT32_MAX, &options->max_tokens);

    field top = member_of(body, "top_logprobs");
    read_flag(member_of(body, "logprobs"), &options->log_probabilities);
    read_count(top, 0, MOST_TOP_LOGPROBS, &options->alternative_count);
    if (options->alternative_count > 0 && !options->log_probabilities) {
        reject(top, "invalid_value", "this needs logprobs to be true");
    }

    field modalities = member_of(body, "modalities");
    for (size_t i = 0; is_array_of(modalities, 1, 2) && i < json_count(modalities.value); i++) {
        read_word(item_of(modalities, i), "text", &(text_view){0});
    }
    bool stores = false;
    if (read_flag(member_of(body, "store"), &stores) && stores) {
        reject(member_of(body, "store"), "unsupported_value", "completions are not stored");
    }
}

// A call that is forced leaves no content for a format to hold for.
static void constrain_calls(completion *request, field body, const tool_set *tools) {
    trv_generation_options *options = &request->options;
    options->json_schema = tools->is_forced ? NULL : options->json_schema;
    request->rules.most_calls = tools->most_calls;
    request->rules.keeps_calls_apart = tools->is_forced || options->json_schema;

    if (tools->count > 0 && (request->rules.keeps_calls_apart || has_strict_tool(tools))) {
        append_call_schema(&request->call_schema, tools);
        options->triggered_schema = finish_schema(&request->call_schema, member_of(body, "tools"));
        options->json_trigger = CALL_OPENING;
    }
}

// A template takes the effort by that name, or has only a switch.
static void append_effort(buffer *to, field effort, const char *template) {
    text_view word = {0};
    if (!read_word(effort, "none minimal low medium high xhigh max", &word)) {
        return;
    }

    bool thinks = !view_is(word, "none");
    if (thinks && !strstr(template, "reasoning_effort") && !strstr(template, "enable_thinking")) {
        reject(effort, "unsupported_parameter", "the model's template has no such setting");
    }
    append_comma(to);
    append_format(to, "\"enable_thinking\":%s,\"reasoning_effort\":\"%.*s\"",
                  thinks ? "true" : "false", SHOW(word));
}

// Of equal keys, the last counts.
static void append_variables(buffer *to, field body, const char *template, const tool_set *tools,
                             bool starts_with_json) {
    append(to, starts_with_json ? "{\"enable_thinking\":false" : "{");
    append_effort(to, member_of(body, "reasoning_effort"), template);

    field given = member_of(body, "chat_template_kwargs");
    for (size_t i = 0; is_object_with(given, NULL) && i < json_count(given.value); i++) {
        append_comma(to);
        append_quoted(to, json_key_at(given.value, i));
        append(to, ":");
        append_json(to, json_at(given.value, i));
    }

    if (tools->count > 0 && writes_tools(template)) {
        append_comma(to);
        append(to, "\"tools\":");
        append_tool_list(to, tools);
    }
    append(to, "}");
}

static bool ends_in_reasoning(const trv_prompt *rendered) {
    size_t end = rendered->text_size;
    while (end > 0 && strchr(" \n", rendered->text[end - 1])) {
        end--;
    }
    size_t size = strlen(THINK_OPENING);
    return end >= size && memcmp(rendered->text + end - size, THINK_OPENING, size) == 0;
}

// JSON leaves no room for reasoning, and a call that is forced has its tag in the prompt.
static void take_prompt(job *work, field messages, const trv_prompt *rendered, bool forces_call,
                        bool starts_with_json) {
    completion *request = work->state;
    prompt *own = request->prompts;
    own->tokens = try_allocate(rendered->token_count, sizeof *own->tokens);
    own->token_count = own->tokens ? rendered->token_count : 0;
    for (size_t i = 0; i < own->token_count; i++) {
        own->tokens[i] = rendered->tokens[i];
    }

    bool is_reasoning = ends_in_reasoning(rendered);
    request->rules.start = is_reasoning && !starts_with_json ? IN_REASONING : AT_START;
    if (is_reasoning && starts_with_json) {
        append_tokens(work, messages, view_of("\n" THINK_CLOSING "\n\n"), 0, own);
    }
    if (forces_call) {
        request->rules.start = IN_CALL;
        append_tokens(work, messages, view_of(CALL_OPENING), 0, own);
    }
    check_prompt(work, messages, own);
}

static void render(job *work, field body, const tool_set *tools) {
    const trv_generation_options *answer = &((completion *)work->state)->options;
    const char *template = work->model->chat_template;
    bool starts_with_json = tools->is_forced || answer->json_schema;

    buffer variables = {0};
    buffer instructions = {0};
    append_variables(&variables, body, template, tools, starts_with_json);
    if (tools->count > 0 && !writes_tools(template)) {
        append_tool_instructions(&instructions, tools);
    }

    trv_chat_options options;
    trv_chat_options_init(&options);
    options.chat_template = template;
    options.variables = variables.data;

    trv_chat *chat = NULL;
    const trv_prompt *rendered = NULL;
    field messages = member_of(body, "messages");
    if (accept_status(body.error, trv_chat_create(work->model->language.model, &options, &chat),
                      NULL)) {
        add_messages(chat, messages, !writes_tools(template), buffer_from(&instructions, 0));
    }
    if (!has_failed(body) &&
        accept_status(body.error, trv_chat_render(chat, &rendered), "messages")) {
        take_prompt(work, messages, rendered, tools->is_forced, starts_with_json);
    }

    trv_chat_release(chat);
    buffer_free(&variables);
    buffer_free(&instructions);
}

static void read_chat_request(job *work, field body) {
    is_object_with(body, COMPLETION_KEYS HINT_KEYS CHAT_KEYS);
    is_array_of(required(member_of(body, "messages")), 1, MOST_MESSAGES);
    if (!work->model->chat_template) {
        reject(member_of(body, "model"), "unsupported_value",
               "'%s' has no chat template; use /v1/completions", work->model->id);
    }

    completion *request = read_completion(work, body, 1);
    if (!request) {
        return;
    }
    request->is_chat = true;
    read_limits(request, body);

    tool_set tools;
    read_tools(body, &tools);
    if (!has_failed(body)) {
        constrain_calls(request, body, &tools);
    }
    if (!has_failed(body)) {
        render(work, body, &tools);
    }
}

const job_kind chat_job = {TASK_GENERATE, read_chat_request, free_completion};
