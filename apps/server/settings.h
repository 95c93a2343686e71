// What the server was started with, and the limits that no option moves. docs/limits.md has a row
// for each.
#ifndef TRIVET_APPS_SERVER_SETTINGS_H
#define TRIVET_APPS_SERVER_SETTINGS_H

#include "options.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,

    MOST_HEADER_BYTES = 32 * KIB,
    MOST_ANSWER_BYTES = 64 * MIB, // Of an answer that is not streamed.
    MOST_UNSENT_BYTES = 64 * KIB, // Of one that is. Past this its work waits for the reader.
    MOST_ECHO_BYTES = 8 * MIB,    // In all of a request's choices together.

    // A body over this size is large, and all clients together may make the server hold only so
    // many times the largest: once in their connections, and once in requests that are in progress.
    LARGE_BODY_BYTES = 64 * KIB,
    MOST_HELD_BODIES = 32,

    MOST_CHOICES = 128, // Of all of a request's prompts together.
    MOST_MESSAGES = 10000,
    MOST_TOOLS = 256, // As many as a schema may have alternatives.
    MOST_SCHEMA_BYTES = 128 * KIB,
    MOST_STOP_STRINGS = 16,
    MOST_STOP_BYTES = 256,
    MOST_TOP_LOGPROBS = 20,

    MOST_INPUTS = 2048, // Texts to embed or to rank.
    MOST_INPUT_BYTES = 1 * MIB,
};

typedef struct server_settings {
    const char *host;
    size_t port;
    const char *api_key; // May be NULL.
    text_list allowed_origins;
    text_list allowed_hosts;

    size_t parallel; // Answers that one model decodes together.
    size_t queue;    // Requests that may wait beside those.
    size_t connections;
    size_t body_bytes;
    size_t idle_seconds;
    uint64_t prefix_bytes; // Of each model's KV cache, for prompts that are only remembered.
    bool is_verbose;
} server_settings;

#endif
