#include "server/reply.h"

#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "report.h"

static const struct tag {
    reply_place from;
    const char *text;
    reply_place to;
} tags[] = {
    {AT_START, THINK_OPENING, IN_REASONING}, {IN_REASONING, THINK_CLOSING, IN_CONTENT},
    {AT_START, CALL_OPENING, IN_CALL},       {IN_CONTENT, CALL_OPENING, IN_CALL},
    {AFTER_CALL, CALL_OPENING, IN_CALL},     {AFTER_CALL, CALL_CLOSING, AFTER_CALL},
};

static bool is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

reply reply_start(reply_rules rules) {
    return (reply){.rules = rules, .place = rules.start, .has_seen_tag = rules.start > AT_START};
}

static bool may_call(const reply *self) {
    return self->rules.most_calls > 0 &&
           !(self->rules.keeps_calls_apart && self->place == IN_CONTENT);
}

// The tag that may come here and starts with `text`, or NULL.
static const struct tag *find_tag(const reply *self, text_view text) {
    for (const struct tag *one = tags; one < tags + COUNT_OF(tags); one++) {
        if (one->from == self->place && (one->to != IN_CALL || may_call(self)) &&
            text.size <= strlen(one->text) && memcmp(one->text, text.data, text.size) == 0) {
            return one;
        }
    }
    return NULL;
}

static void drop_held(reply *self) {
    buffer_truncate(&self->held, 0);
    self->mark = 0;
}

// What was held has turned out to be plain text.
static void release_held(reply *self) {
    buffer *part = self->place == IN_REASONING ? &self->reasoning : &self->content;
    size_t start = 0;
    while (self->has_seen_tag && part->size == 0 && start < self->held.size &&
           is_space(self->held.data[start])) {
        start++;
    }

    self->is_over |= self->rules.keeps_calls_apart && self->call_count > 0;
    if (!self->is_over) {
        append_view(part, buffer_from(&self->held, start));
    }
    self->place = self->place == IN_REASONING ? IN_REASONING : IN_CONTENT;
    drop_held(self);
}

static void follow_tag(reply *self, const struct tag *found) {
    self->place = found->to;
    self->has_seen_tag = true;
    self->mark = self->held.size;
    if (found->to != IN_CALL) {
        drop_held(self);
    }
}

// These two give false if the byte has to be read again, in the new state.
static bool take_text(reply *self, char byte) {
    bool is_in_tag = self->held.size > self->mark;
    append_bytes(&self->held, &byte, 1);
    if (!is_in_tag && is_space(byte) && find_tag(self, view_of(""))) {
        self->mark++;
        return true;
    }

    text_view begun = buffer_from(&self->held, self->mark);
    const struct tag *found = find_tag(self, begun);
    if (found && view_is(begun, found->text)) {
        follow_tag(self, found);
    } else if (!found) {
        buffer_truncate(&self->held, self->held.size - is_in_tag);
        release_held(self);
    }
    return found || !is_in_tag;
}

// False if there is no memory for the call.
static bool announce(reply *self, text_view name) {
    tool_call *calls = try_reallocate(self->calls, self->call_count + 1, sizeof *calls);
    if (!calls) {
        return false;
    }

    self->calls = calls;
    calls[self->call_count] = (tool_call){0};
    append_view(&calls[self->call_count++].name, name);
    self->is_announced = true;
    return true;
}

// Models also write the arguments as a string of JSON, under another name, or not at all.
static void append_arguments(buffer *to, json_value call) {
    json_value arguments = json_member(call, "arguments");
    arguments = arguments ? arguments : json_member(call, "parameters");
    if (json_is_string(arguments)) {
        append_view(to, json_view(arguments));
    } else if (json_is_null(arguments)) {
        append(to, "{}");
    } else {
        append_json(to, arguments);
    }
}

// Reads the call when it is whole, or when an object in it is about to start. If that is the
// arguments and the name has come before them, they can be passed on as they are written.
static void read_call(reply *self, bool is_whole) {
    buffer text = {0};
    append_view(&text, buffer_from(&self->held, self->mark));
    append(&text, is_whole ? "" : "0}");

    json_document *document = NULL;
    json_value call = NULL;
    trv_status status = json_open(buffer_from(&text, 0), &document, &call);
    json_value name = status ? NULL : json_member(call, "name");
    if (json_is_string(name) && is_whole && announce(self, json_view(name))) {
        append_arguments(&self->calls[self->call_count - 1].arguments, call);
    } else if (json_is_string(name) && !is_whole &&
               view_is(json_key_at(call, json_count(call) - 1), "arguments")) {
        self->is_in_arguments = announce(self, json_view(name));
    }

    trv_status_release(status);
    json_close(document);
    buffer_free(&text);
}

static void end_call(reply *self) {
    if (self->is_announced) {
        drop_held(self);
        self->place = AFTER_CALL;
        self->is_over = self->call_count == self->rules.most_calls;
    } else {
        release_held(self);
    }
    self->depth = 0;
    self->is_announced = false;
    self->is_in_arguments = false;
}

static void track_nesting(reply *self, char byte) {
    if (self->is_in_string) {
        self->is_in_string = byte != '"' || self->is_escaped;
        self->is_escaped = byte == '\\' && !self->is_escaped;
    } else if (byte == '"') {
        self->is_in_string = true;
    } else if (byte == '{' || byte == '[') {
        self->depth++;
    } else if (byte == '}' || byte == ']') {
        self->depth--;
    }
}

static bool take_call(reply *self, char byte) {
    bool is_syntax = !self->is_in_string && !is_space(byte);
    if (is_syntax && (self->depth == 0 ? byte != '{' : byte == '<')) {
        end_call(self);
        return false;
    }
    if (is_syntax && byte == '{' && self->depth == 1 && !self->is_announced) {
        read_call(self, false);
    }

    append_bytes(&self->held, &byte, 1);
    track_nesting(self, byte);
    if (self->is_in_arguments) {
        append_bytes(&self->calls[self->call_count - 1].arguments, &byte, 1);
        self->is_in_arguments = self->depth > 1;
    }

    if (is_syntax && self->depth == 0) {
        if (!self->is_announced) {
            read_call(self, true);
        }
        end_call(self);
    }
    return true;
}

void reply_add(reply *self, text_view text) {
    // No tag can come, and an echo may be megabytes that every other answer waits for.
    if (self->place == IN_CONTENT && !self->has_seen_tag && self->rules.most_calls == 0) {
        append_view(&self->content, self->is_over ? view_of("") : text);
        return;
    }

    for (size_t at = 0; at < text.size && !self->is_over;) {
        at += (self->place == IN_CALL ? take_call : take_text)(self, text.data[at]);
    }
}

void reply_end(reply *self) {
    if (self->place == IN_CALL) {
        end_call(self);
    } else if (self->place != AFTER_CALL) {
        release_held(self);
    }
    self->is_over = true;
}

void reply_free(reply *self) {
    for (size_t i = 0; i < self->call_count; i++) {
        buffer_free(&self->calls[i].name);
        buffer_free(&self->calls[i].arguments);
    }
    free(self->calls);
    buffer_free(&self->reasoning);
    buffer_free(&self->content);
    buffer_free(&self->held);
}
