// The words, strings and brackets of MLIR text.
#include "base/limits.h"
#include "base/number.h"
#include "import/stablehlo/parser.h"

static bool is_word_byte(int byte) {
    return trv_is_letter(byte) || trv_is_digit(byte) || byte == '_' || byte == '.' || byte == '$';
}

static bool is_within_line(int byte) {
    return byte != '\n' && byte != '\r';
}

static bool is_visible(int byte) {
    return byte > ' ' && byte < 0x7F;
}

int trv_mlir_peek(trv_mlir_parser *parser) {
    trv_cursor *cursor = &parser->cursor;
    for (;;) {
        int byte = trv_cursor_peek(cursor, 0);
        if (trv_is_space(byte)) {
            parser->line += byte == '\n';
            cursor->at++;
        } else if (byte == '/' && trv_cursor_peek(cursor, 1) == '/') {
            trv_cursor_take_while(cursor, is_within_line);
        } else {
            return byte;
        }
    }
}

bool trv_mlir_accept(trv_mlir_parser *parser, const char *punctuation) {
    return trv_mlir_peek(parser) == punctuation[0] &&
           trv_cursor_accept(&parser->cursor, punctuation);
}

bool trv_mlir_accept_word(trv_mlir_parser *parser, const char *word) {
    return trv_mlir_peek(parser) == word[0] &&
           !is_word_byte(trv_cursor_peek(&parser->cursor, strlen(word))) &&
           trv_cursor_accept(&parser->cursor, word);
}

trv_status trv_mlir_unexpected(trv_mlir_parser *parser, const char *what) {
    int byte = trv_mlir_peek(parser);
    if (byte < 0) {
        return trv_cursor_fail(&parser->cursor, "expected %s, found the end of the text", what);
    }
    if (!is_visible(byte)) {
        return trv_cursor_fail(&parser->cursor, "expected %s, found the byte 0x%02X", what, byte);
    }
    trv_cursor ahead = {trv_string_slice(trv_cursor_rest(&parser->cursor), 0, 24)};
    trv_string found = trv_cursor_take_while(&ahead, is_visible);
    return trv_cursor_fail(&parser->cursor, "expected %s, found '%.*s'", what, TRV_SHOW(found));
}

trv_status trv_mlir_expect(trv_mlir_parser *parser, const char *text) {
    if (trv_mlir_accept(parser, text)) {
        return TRV_OK;
    }
    char quoted[32];
    trv_format(quoted, sizeof quoted, "'%s'", text);
    return trv_mlir_unexpected(parser, quoted);
}

trv_string trv_mlir_take_word(trv_mlir_parser *parser) {
    trv_mlir_peek(parser);
    return trv_cursor_take_while(&parser->cursor, is_word_byte);
}

// The bytes between two quotes, as written.
static trv_status take_quoted(trv_mlir_parser *parser, trv_string *out_text) {
    trv_string rest = trv_cursor_rest(&parser->cursor);
    for (size_t at = 1; at < rest.size && rest.data[at] != '\n'; at++) {
        if (rest.data[at] == '"') {
            *out_text = trv_string_slice(rest, 1, at);
            parser->cursor.at += at + 1;
            return TRV_OK;
        }
        at += rest.data[at] == '\\';
    }
    return trv_cursor_fail(&parser->cursor, "the string does not end");
}

// An escape is \n, \t, two hexadecimal digits, or a byte that stands for itself.
static trv_status unescape(const trv_allocator *allocator, trv_string *text) {
    char *bytes = NULL;
    TRV_TRY(TRV_NEW(allocator, bytes, text->size));

    size_t size = 0;
    for (trv_cursor from = {*text}; trv_cursor_left(&from) > 0; from.at++) {
        bool is_escaped = trv_cursor_accept(&from, "\\");
        int byte = trv_cursor_peek(&from, 0);
        int low = trv_hex_value(trv_cursor_peek(&from, 1));
        if (is_escaped && trv_hex_value(byte) >= 0 && low >= 0) {
            byte = trv_hex_value(byte) * 16 + low;
            from.at++;
        } else if (is_escaped && (byte == 'n' || byte == 't')) {
            byte = byte == 'n' ? '\n' : '\t';
        }
        bytes[size++] = (char)byte;
    }
    *text = (trv_string){bytes, size};
    return TRV_OK;
}

trv_status trv_mlir_parse_name(trv_mlir_parser *parser, trv_string *out_name) {
    if (trv_mlir_peek(parser) != '"') {
        *out_name = trv_mlir_take_word(parser);
        return out_name->size > 0 ? TRV_OK : trv_mlir_unexpected(parser, "a name");
    }
    TRV_TRY(take_quoted(parser, out_name));
    return memchr(out_name->data, '\\', out_name->size) ? unescape(parser->allocator, out_name)
                                                        : TRV_OK;
}

// Numbers far below zero would be taken for symbols.
trv_status trv_mlir_parse_integer(trv_mlir_parser *parser, int64_t *out_value) {
    trv_mlir_peek(parser);
    trv_cursor ahead = parser->cursor;
    if (!trv_cursor_parse_i64(&ahead, out_value) || trv_dim_is_symbol(*out_value)) {
        return trv_mlir_unexpected(parser, "an integer");
    }
    parser->cursor = ahead;
    return TRV_OK;
}

bool trv_mlir_next_item(trv_mlir_parser *parser, const char *close, size_t index,
                        trv_status *status) {
    if (*status || trv_mlir_accept(parser, close)) {
        return false;
    }
    if (index > 0 && !trv_mlir_accept(parser, ",")) {
        char choices[32];
        trv_format(choices, sizeof choices, "',' or '%s'", close);
        *status = trv_mlir_unexpected(parser, choices);
    }
    return !*status;
}

// Moves past one string, arrow or byte, and keeps count of the open brackets.
static trv_status skip_piece(trv_mlir_parser *parser, size_t *open_count) {
    int byte = trv_cursor_peek(&parser->cursor, 0);
    if (byte == '"') {
        trv_string ignored;
        return take_quoted(parser, &ignored);
    }
    if (trv_cursor_accept(&parser->cursor, "->")) {
        return TRV_OK;
    }
    if (byte == '(' || byte == '[' || byte == '{' || byte == '<') {
        ++*open_count;
    } else if (byte == ')' || byte == ']' || byte == '}' || byte == '>') {
        --*open_count;
    }
    parser->cursor.at++;
    return TRV_OK;
}

trv_status trv_mlir_skip_brackets(trv_mlir_parser *parser) {
    trv_mlir_peek(parser);
    trv_cursor start = parser->cursor;
    size_t open_count = 0;
    do {
        if (trv_mlir_peek(parser) < 0) {
            return trv_cursor_fail(&start, "the bracket is never closed");
        }
        TRV_TRY(skip_piece(parser, &open_count));
    } while (open_count > 0);
    return TRV_OK;
}

trv_status trv_mlir_skip_line(trv_mlir_parser *parser) {
    for (;;) {
        size_t line = parser->line;
        int byte = trv_mlir_peek(parser);
        if (byte < 0 || byte == '}' || parser->line != line) {
            return TRV_OK;
        }
        if (byte == ')' || byte == ']' || byte == '>') {
            return trv_cursor_fail(&parser->cursor, "'%c' closes no bracket", byte);
        }
        TRV_TRY(trv_mlir_skip_brackets(parser));
    }
}

trv_status trv_mlir_skip_location(trv_mlir_parser *parser, trv_string *out_name) {
    if (!trv_mlir_accept_word(parser, "loc")) {
        return TRV_OK;
    }
    if (trv_mlir_peek(parser) != '(') {
        return trv_mlir_unexpected(parser, "'('");
    }
    trv_mlir_parser ahead = *parser;
    if (out_name && trv_cursor_peek(&ahead.cursor, 1) == '"') {
        ahead.cursor.at++;
        trv_string name;
        TRV_TRY(trv_mlir_parse_name(&ahead, &name));
        *out_name = trv_mlir_peek(&ahead) == ')' ? name : *out_name;
    }
    return trv_mlir_skip_brackets(parser);
}

trv_status trv_mlir_descend(trv_mlir_parser *parser) {
    if (++parser->depth > TRV_LIMIT_NESTING) {
        return trv_cursor_fail(&parser->cursor, "nested more than %d levels deep",
                               TRV_LIMIT_NESTING);
    }
    return TRV_OK;
}
