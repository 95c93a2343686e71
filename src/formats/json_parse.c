// The JSON reader: recursive descent, to a bounded depth.
//
// The children of open containers wait on two stacks, and move to the arena when their container
// closes. The tree therefore takes 16 bytes an item and 32 a member, with no slack.
#include "base/cursor.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "formats/input.h"
#include "formats/json.h"

typedef struct json_parser {
    trv_cursor cursor;
    trv_arena *arena;
    int most_levels;
    TRV_ARRAY(trv_json) items;
    TRV_ARRAY(trv_json_member) members;
    trv_writer unescaped;
} json_parser;

static trv_status parse_value(json_parser *parser, int depth, trv_json *out_value);

static trv_status expected(const trv_cursor *cursor, const char *what) {
    int found = trv_cursor_peek(cursor, 0);
    if (found < 0) {
        return trv_cursor_fail(cursor, "expected %s, found the end of the text", what);
    }
    if (found < ' ' || found > '~') {
        return trv_cursor_fail(cursor, "expected %s, found the byte 0x%02X", what, found);
    }
    return trv_cursor_fail(cursor, "expected %s, found '%c'", what, found);
}

static inline bool is_blank(int byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline bool is_plain_ascii(int byte) {
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

static inline bool accept_token(trv_cursor *cursor, const char *token) {
    trv_cursor_take_while(cursor, is_blank);
    return trv_cursor_accept(cursor, token);
}

// Moves past characters that stand for themselves in a string, and gives them.
static trv_string take_unescaped(trv_cursor *cursor) {
    size_t start = cursor->at;
    size_t size = 0;
    do {
        cursor->at += size;
        trv_cursor_take_while(cursor, is_plain_ascii);
    } while (trv_cursor_peek(cursor, 0) >= 0x80 &&
             trv_utf8_decode(trv_cursor_rest(cursor), &size) >= 0);
    return (trv_string){cursor->input.data + start, cursor->at - start};
}

// The code unit of the "\uXXXX" that comes next, or -1.
static int32_t peek_code_unit(const trv_cursor *cursor) {
    if (trv_cursor_peek(cursor, 0) != '\\' || trv_cursor_peek(cursor, 1) != 'u') {
        return -1;
    }

    int32_t unit = 0;
    for (size_t i = 2; i < 6; i++) {
        int digit = trv_hex_value(trv_cursor_peek(cursor, i));
        if (digit < 0) {
            return -1;
        }
        unit = unit * 16 + digit;
    }
    return unit;
}

static trv_status parse_escape(trv_cursor *cursor, trv_writer *text) {
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = memchr(letters, trv_cursor_peek(cursor, 1), sizeof letters - 1);
    if (letter) {
        trv_write_byte(text, "\"\\/\b\f\n\r\t"[letter - letters]);
        cursor->at += 2;
        return TRV_OK;
    }

    int32_t unit = peek_code_unit(cursor);
    if (unit < 0) {
        cursor->at++;
        return expected(cursor, "one of \"\\/bfnrt, or u and four hexadecimal digits, after '\\'");
    }
    cursor->at += 6;

    int32_t next = peek_code_unit(cursor);
    if (unit >= 0xD800 && unit < 0xDC00 && next >= 0xDC00 && next < 0xE000) {
        unit = 0x10000 + (unit - 0xD800) * 0x400 + (next - 0xDC00);
        cursor->at += 6;
    }
    trv_write_utf8(text, unit >= 0xD800 && unit < 0xE000 ? TRV_REPLACEMENT_CHARACTER : unit);
    return TRV_OK;
}

// Starts after the opening quote.
static trv_status parse_string(json_parser *parser, trv_string *out_string) {
    trv_cursor *cursor = &parser->cursor;
    *out_string = take_unescaped(cursor);
    if (trv_cursor_accept(cursor, "\"")) {
        return TRV_OK;
    }

    trv_writer *text = &parser->unescaped;
    trv_writer_truncate(text, 0);
    trv_write_string(text, *out_string);
    while (!trv_cursor_accept(cursor, "\"")) {
        if (trv_cursor_peek(cursor, 0) != '\\') {
            return expected(cursor, "UTF-8 text or a closing quote");
        }
        TRV_TRY(parse_escape(cursor, text));
        trv_write_string(text, take_unescaped(cursor));
    }
    TRV_TRY(trv_writer_status(text));

    out_string->size = text->bytes.count;
    return TRV_NEW_COPY(&parser->arena->allocator, out_string->data, text->bytes.items,
                        out_string->size);
}

static trv_status take_digits(trv_cursor *cursor, const char *what) {
    return trv_cursor_take_while(cursor, trv_is_digit).size > 0 ? TRV_OK : expected(cursor, what);
}

static trv_status take_number(trv_cursor *cursor) {
    bool is_negative = trv_cursor_accept(cursor, "-");
    if (trv_cursor_accept(cursor, "Infinity") ||
        (!is_negative && trv_cursor_accept(cursor, "NaN"))) {
        return TRV_OK;
    }

    if (!trv_cursor_accept(cursor, "0")) {
        TRV_TRY(take_digits(cursor, is_negative ? "a digit" : "a value"));
    }
    if (trv_cursor_accept(cursor, ".")) {
        TRV_TRY(take_digits(cursor, "a digit"));
    }
    if (trv_cursor_accept(cursor, "e") || trv_cursor_accept(cursor, "E")) {
        int sign = trv_cursor_peek(cursor, 0);
        cursor->at += sign == '+' || sign == '-';
        TRV_TRY(take_digits(cursor, "a digit"));
    }
    return TRV_OK;
}

static trv_status parse_array(json_parser *parser, int depth, trv_json *out_value) {
    *out_value = (trv_json){TRV_JSON_ARRAY};
    if (accept_token(&parser->cursor, "]")) {
        return TRV_OK;
    }

    size_t first = parser->items.count;
    do {
        trv_json item;
        TRV_TRY(parse_value(parser, depth, &item));
        TRV_TRY(TRV_ARRAY_PUSH(parser->arena->parent, &parser->items, item));
    } while (accept_token(&parser->cursor, ","));
    if (!trv_cursor_accept(&parser->cursor, "]")) {
        return expected(&parser->cursor, "',' or ']'");
    }

    out_value->count = parser->items.count - first;
    parser->items.count = first;
    return TRV_NEW_COPY(&parser->arena->allocator, out_value->items, parser->items.items + first,
                        out_value->count);
}

static trv_status parse_member(json_parser *parser, int depth) {
    trv_json_member member;
    if (!accept_token(&parser->cursor, "\"")) {
        return expected(&parser->cursor, "a key in double quotes");
    }
    TRV_TRY(parse_string(parser, &member.key));

    if (!accept_token(&parser->cursor, ":")) {
        return expected(&parser->cursor, "':'");
    }
    TRV_TRY(parse_value(parser, depth, &member.value));
    return TRV_ARRAY_PUSH(parser->arena->parent, &parser->members, member);
}

static trv_status parse_object(json_parser *parser, int depth, trv_json *out_value) {
    *out_value = (trv_json){TRV_JSON_OBJECT};
    if (accept_token(&parser->cursor, "}")) {
        return TRV_OK;
    }

    size_t first = parser->members.count;
    do {
        TRV_TRY(parse_member(parser, depth));
    } while (accept_token(&parser->cursor, ","));
    if (!trv_cursor_accept(&parser->cursor, "}")) {
        return expected(&parser->cursor, "',' or '}'");
    }

    out_value->count = parser->members.count - first;
    parser->members.count = first;
    return TRV_NEW_COPY(&parser->arena->allocator, out_value->members,
                        parser->members.items + first, out_value->count);
}

static trv_status parse_scalar(trv_cursor *cursor, trv_json *out_value) {
    bool is_true = trv_cursor_accept(cursor, "true");
    if (is_true || trv_cursor_accept(cursor, "false")) {
        *out_value = (trv_json){TRV_JSON_BOOL, .boolean = is_true};
        return TRV_OK;
    }
    if (trv_cursor_accept(cursor, "null")) {
        *out_value = (trv_json){TRV_JSON_NULL};
        return TRV_OK;
    }

    size_t start = cursor->at;
    TRV_TRY(take_number(cursor));
    *out_value =
        (trv_json){TRV_JSON_NUMBER, cursor->at - start, .bytes = cursor->input.data + start};
    return TRV_OK;
}

static trv_status parse_value(json_parser *parser, int depth, trv_json *out_value) {
    trv_cursor *cursor = &parser->cursor;
    if (accept_token(cursor, "\"")) {
        trv_string string;
        TRV_TRY(parse_string(parser, &string));
        *out_value = (trv_json){TRV_JSON_STRING, string.size, .bytes = string.data};
        return TRV_OK;
    }

    int first = trv_cursor_peek(cursor, 0);
    if (first != '[' && first != '{') {
        return parse_scalar(cursor, out_value);
    }
    if (depth == parser->most_levels) {
        return trv_cursor_fail(cursor, "nested more than %d levels deep", parser->most_levels);
    }
    cursor->at++;
    return first == '[' ? parse_array(parser, depth + 1, out_value)
                        : parse_object(parser, depth + 1, out_value);
}

trv_status trv_json_parse_nested(trv_arena *arena, trv_string text, int most_levels,
                                 const trv_json **out_root) {
    *out_root = NULL;
    TRV_REQUIRE(text.size <= TRV_LIMIT_JSON_BYTES, TRV_OUT_OF_RANGE,
                "the JSON text has %zu bytes, and the limit is %u", text.size,
                TRV_LIMIT_JSON_BYTES);
    trv_json *root = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, root, 1));

    json_parser parser = {trv_cursor_of_text(text), arena, most_levels,
                          .unescaped = {arena->parent}};
    trv_status status = parse_value(&parser, 0, root);
    trv_free(arena->parent, parser.items.items);
    trv_free(arena->parent, parser.members.items);
    trv_writer_free(&parser.unescaped);
    TRV_TRY(status);

    trv_cursor_take_while(&parser.cursor, is_blank);
    if (trv_cursor_left(&parser.cursor) > 0) {
        return expected(&parser.cursor, "the end of the text");
    }
    *out_root = root;
    return TRV_OK;
}

trv_status trv_json_parse(trv_arena *arena, trv_string text, const trv_json **out_root) {
    return trv_json_parse_nested(arena, text, TRV_LIMIT_NESTING, out_root);
}

trv_status trv_json_parse_file(trv_arena *arena, const char *path, const trv_json **out_root) {
    *out_root = NULL;
    trv_file *file = NULL;
    TRV_TRY(trv_input_open(arena, path, &file));
    return trv_annotate(trv_json_parse(arena, file->bytes, out_root), "%s", path);
}
