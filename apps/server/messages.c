#include "server/messages.h"

#include "report.h"
#include "server/reply.h"
#include "server/settings.h"

typedef struct conversation {
    trv_chat *chat;
    field messages;
    bool spells_out_tools;

    // The message that is being put together.
    buffer content;
    buffer members; // Its other ones, each after a comma.
} conversation;

static void append_line(buffer *to, const char *text) {
    append(to, to->size > 0 ? "\n" : "");
    append(to, text);
}

static void read_content(field content, buffer *to) {
    if (!json_is_array(content.value)) {
        text_view text = {0};
        read_string(content, &text);
        append_view(to, text);
        return;
    }

    for (size_t i = 0; i < json_count(content.value) && !has_failed(content); i++) {
        field part = required(item_of(content, i));
        text_view type = {0};
        text_view text = {0};
        is_object_with(part, NULL);
        read_word(required(member_of(part, "type")), "text refusal", &type);
        read_string(required(member_of(part, view_is(type, "refusal") ? "refusal" : "text")),
                    &text);
        append(to, i > 0 ? "\n" : "");
        append_view(to, text);
    }
}

// OpenAI sends the arguments as a string, and templates expect the object in it.
static void append_function(buffer *to, field function) {
    text_view name = {0};
    text_view arguments = {0};
    is_object_with(function, NULL);
    read_string(required(member_of(function, "name")), &name);
    field given = required(member_of(function, "arguments"));
    append(to, "{\"name\": ");
    append_quoted(to, name);
    append(to, ", \"arguments\": ");

    if (json_is_object(given.value) || !read_string(given, &arguments)) {
        append_json(to, given.value);
    } else {
        json_document *document = NULL;
        json_value value = NULL;
        trv_status status = json_open(arguments, &document, &value);
        if (!status && json_is_object(value)) {
            append_view(to, arguments);
        } else {
            append_quoted(to, arguments);
        }
        trv_status_release(status);
        json_close(document);
    }
    append(to, "}");
}

static void read_calls(conversation *talk, field calls) {
    if (!is_array_of(calls, 0, MOST_MESSAGES) || json_count(calls.value) == 0) {
        return;
    }

    append(&talk->members, talk->spells_out_tools ? "" : ",\"tool_calls\":[");
    for (size_t i = 0; i < json_count(calls.value) && !has_failed(calls); i++) {
        field call = required(item_of(calls, i));
        is_object_with(call, NULL);
        read_word(member_of(call, "type"), "function", &(text_view){0});
        field function = required(member_of(call, "function"));

        if (talk->spells_out_tools) {
            append_line(&talk->content, CALL_OPENING "\n");
            append_function(&talk->content, function);
            append(&talk->content, "\n" CALL_CLOSING);
        } else {
            append_comma(&talk->members);
            append(&talk->members, "{\"id\":");
            append_json(&talk->members, json_member(call.value, "id"));
            append(&talk->members, ",\"type\":\"function\",\"function\":");
            append_function(&talk->members, function);
            append(&talk->members, "}");
        }
    }
    append(&talk->members, talk->spells_out_tools ? "" : "]");
}

// Members such as `name` and `reasoning_content` are the template's to use.
static void pass_other_members(conversation *talk, field message) {
    for (size_t i = 0; i < json_count(message.value); i++) {
        text_view key = json_key_at(message.value, i);
        if (!view_is_among(key, "role content tool_calls")) {
            append(&talk->members, ",");
            append_quoted(&talk->members, key);
            append(&talk->members, ":");
            append_json(&talk->members, json_at(message.value, i));
        }
    }
}

static void add_message(conversation *talk, text_view role) {
    buffer json = {0};
    append(&json, "{\"role\":");
    append_quoted(&json, role);
    append(&json, ",\"content\":");
    append_quoted(&json, buffer_from(&talk->content, 0));
    append_view(&json, buffer_from(&talk->members, 0));
    append(&json, "}");

    accept_status(talk->messages.error, trv_chat_add_json(talk->chat, json.data, json.size),
                  talk->messages.path);
    buffer_free(&json);
    buffer_truncate(&talk->content, 0);
    buffer_truncate(&talk->members, 0);
}

static text_view role_at(field messages, size_t index) {
    text_view role = json_view(json_member(json_at(messages.value, index), "role"));
    return view_is(role, "developer") ? view_of("system") : role;
}

static void check_message(field message) {
    static const char *const unsupported[] = {"audio", "function_call"};
    is_object_with(required(message), NULL);
    read_word(required(member_of(message, "role")), "system developer user assistant tool",
              &(text_view){0});

    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        if (is_given(member_of(message, unsupported[i]))) {
            reject(member_of(message, unsupported[i]), "unsupported_parameter",
                   "this parameter is not supported");
        }
    }
}

// Results that follow each other make one message of the user's.
static void spell_out_result(conversation *talk, size_t index, field content) {
    append_line(&talk->content, "<tool_response>\n");
    read_content(content, &talk->content);
    append(&talk->content, "\n</tool_response>");
    if (!view_is(role_at(talk->messages, index + 1), "tool")) {
        add_message(talk, view_of("user"));
    }
}

static void read_message(conversation *talk, size_t index, text_view instructions) {
    field message = item_of(talk->messages, index);
    check_message(message);
    text_view role = role_at(talk->messages, index);
    field content = member_of(message, "content");
    content = view_is(role, "assistant") ? content : required(content);
    if (talk->spells_out_tools && view_is(role, "tool")) {
        spell_out_result(talk, index, content);
        return;
    }

    read_content(content, &talk->content);
    append(&talk->content, instructions.size > 0 ? "\n\n" : "");
    append_view(&talk->content, instructions);
    read_calls(talk, member_of(message, "tool_calls"));
    pass_other_members(talk, message);
    add_message(talk, role);
}

void add_messages(trv_chat *chat, field messages, bool spells_out_tools, text_view instructions) {
    conversation talk = {chat, messages, spells_out_tools};
    if (instructions.size > 0 && !view_is(role_at(messages, 0), "system")) {
        append_view(&talk.content, instructions);
        add_message(&talk, view_of("system"));
        instructions.size = 0;
    }

    for (size_t i = 0; i < json_count(messages.value) && !has_failed(messages); i++) {
        read_message(&talk, i, instructions);
        instructions.size = 0;
    }
    buffer_free(&talk.content);
    buffer_free(&talk.members);
}
