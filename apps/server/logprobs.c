#include "server/logprobs.h"

#include <math.h>
#include <string.h>

#include "json.h"

// What OpenAI gives for a token that cannot come, since JSON has no infinity.
#define LOWEST_SCORE (-9999.0)

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

text_view token_bytes(const trv_tokenizer *tokenizer, int32_t token) {
    text_view bytes = {0};
    trv_status_release(trv_tokenizer_token_bytes(tokenizer, token, &bytes.data, &bytes.size));
    return bytes.size > 0 ? bytes : view_of("");
}

// A part of a character is spelled as OpenAI spells it, which keeps two such tokens apart.
static void append_token(buffer *to, text_view bytes) {
    size_t start = to->size;
    append_quoted(to, bytes);
    if (!strstr(buffer_from(to, start).data, REPLACEMENT_CHARACTER)) {
        return;
    }

    buffer_truncate(to, start);
    append(to, "\"bytes:");
    for (size_t i = 0; i < bytes.size; i++) {
        append_format(to, "\\\\x%02x", (unsigned char)bytes.data[i]);
    }
    append(to, "\"");
}

static void append_score(buffer *to, float score) {
    append_format(to, "%.9g", fmax(score, LOWEST_SCORE));
}

// Leaves the object open.
static void start_entry(buffer *to, text_view bytes, float score) {
    append_comma(to);
    append(to, "{\"token\":");
    append_token(to, bytes);
    append(to, ",\"logprob\":");
    append_score(to, score);
    append(to, ",\"bytes\":[");
    for (size_t i = 0; i < bytes.size; i++) {
        append_format(to, "%s%u", i > 0 ? "," : "", (unsigned char)bytes.data[i]);
    }
    append(to, "]");
}

static void add_for_chat(buffer *to, const trv_tokenizer *tokenizer, const trv_piece *piece) {
    start_entry(to, token_bytes(tokenizer, piece->token), piece->log_probability);
    append(to, ",\"top_logprobs\":[");
    for (size_t i = 0; i < piece->alternative_count; i++) {
        const trv_scored_token *other = &piece->alternatives[i];
        start_entry(to, token_bytes(tokenizer, other->token), other->log_probability);
        append(to, "}");
    }
    append(to, "]}");
}

static void append_pair(buffer *to, const trv_tokenizer *tokenizer, trv_scored_token scored) {
    append_comma(to);
    append_token(to, token_bytes(tokenizer, scored.token));
    append(to, ":");
    append_score(to, scored.log_probability);
}

// The token itself is always among them.
static void append_alternatives(buffer *to, const trv_tokenizer *tokenizer,
                                const trv_piece *piece) {
    bool has_token = false;
    append(to, "{");
    for (size_t i = 0; i < piece->alternative_count; i++) {
        append_pair(to, tokenizer, piece->alternatives[i]);
        has_token |= piece->alternatives[i].token == piece->token;
    }
    if (!has_token) {
        append_pair(to, tokenizer, (trv_scored_token){piece->token, piece->log_probability});
    }
    append(to, "}");
}

static void add_for_text(logprobs *list, const trv_tokenizer *tokenizer, const trv_piece *piece) {
    text_view bytes = token_bytes(tokenizer, piece->token);
    append_comma(&list->tokens);
    append_token(&list->tokens, bytes);
    append_comma(&list->offsets);
    append_format(&list->offsets, "%zu", list->offset);
    list->offset += count_characters(bytes);

    append_comma(&list->scores);
    append_comma(&list->alternatives);
    if (isnan(piece->log_probability)) {
        append(&list->scores, "null");
        append(&list->alternatives, "null");
    } else {
        append_score(&list->scores, piece->log_probability);
        append_alternatives(&list->alternatives, tokenizer, piece);
    }
}

void logprobs_add(logprobs *list, bool is_chat, const trv_tokenizer *tokenizer,
                  const trv_piece *piece) {
    if (is_chat) {
        add_for_chat(&list->tokens, tokenizer, piece);
    } else {
        add_for_text(list, tokenizer, piece);
    }
}

static void move_list(buffer *to, const char *key, buffer *items) {
    append_comma(to);
    append_format(to, "\"%s\":[%s]", key, buffer_from(items, 0).data);
    buffer_truncate(items, 0);
}

void logprobs_move(logprobs *list, bool is_chat, buffer *to) {
    append(to, is_chat ? "{\"refusal\":null" : "{");
    move_list(to, is_chat ? "content" : "tokens", &list->tokens);
    if (!is_chat) {
        move_list(to, "token_logprobs", &list->scores);
        move_list(to, "top_logprobs", &list->alternatives);
        move_list(to, "text_offset", &list->offsets);
    }
    append(to, "}");
}

size_t logprobs_size(const logprobs *list) {
    return list->tokens.size + list->scores.size + list->alternatives.size + list->offsets.size;
}

void logprobs_free(logprobs *list) {
    buffer_free(&list->tokens);
    buffer_free(&list->scores);
    buffer_free(&list->alternatives);
    buffer_free(&list->offsets);
}
