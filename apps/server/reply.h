// Sorts a model's text, as it comes, into reasoning, content and calls of tools:
//
//     <think>REASONING</think>CONTENT<tool_call>{"name": NAME, "arguments": {...}}</tool_call>
//
// It reads a byte at a time, so the result does not depend on where the pieces end. Each part only
// ever grows, and a stream sends what it has grown by. White space next to a tag is dropped, and a
// call that cannot be read stays content, tag and all.
#ifndef TRIVET_APPS_SERVER_REPLY_H
#define TRIVET_APPS_SERVER_REPLY_H

#include "buffer.h"

#define THINK_OPENING "<think>"
#define THINK_CLOSING "</think>"
#define CALL_OPENING "<tool_call>"
#define CALL_CLOSING "</tool_call>"

typedef enum reply_place {
    IN_CONTENT,
    AT_START, // Where reasoning may begin.
    IN_REASONING,
    IN_CALL,
    AFTER_CALL,
} reply_place;

// With zeros, all text is content.
typedef struct reply_rules {
    reply_place start; // Where the prompt leaves off.
    size_t most_calls;
    bool keeps_calls_apart; // No call is read after content, and no content after a call.
} reply_rules;

typedef struct tool_call {
    buffer name;
    buffer arguments; // JSON text.
} tool_call;

typedef struct reply {
    buffer reasoning;
    buffer content;
    tool_call *calls;
    size_t call_count;
    bool is_over; // The rules allow no more, so the model need not go on.

    reply_rules rules;
    reply_place place;
    bool has_seen_tag;
    buffer held; // White space and a start of a tag, or all of a call so far.
    size_t mark; // Where that white space ends, or the call's tag.

    size_t depth; // Of brackets in the call.
    bool is_in_string;
    bool is_escaped;
    bool is_announced; // The call is the last of `calls` already.
    bool is_in_arguments;
} reply;

reply reply_start(reply_rules rules);
void reply_add(reply *self, text_view text);
void reply_end(reply *self);
void reply_free(reply *self);

#endif
