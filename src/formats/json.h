// JSON, read into a tree that lives in an arena, and written as compact text.
//
// Numbers stay text, so that none is rounded or refused before its reader asks for a type. Members
// keep their order. Strings without escapes point into the text, which must outlive the tree.
// Python's NaN, Infinity and -Infinity are numbers, and a lone surrogate becomes U+FFFD.
#ifndef TRV_FORMATS_JSON_H
#define TRV_FORMATS_JSON_H

#include "base/arena.h"
#include "base/writer.h"

typedef enum trv_json_kind {
    TRV_JSON_NULL,
    TRV_JSON_BOOL,
    TRV_JSON_NUMBER,
    TRV_JSON_STRING,
    TRV_JSON_ARRAY,
    TRV_JSON_OBJECT,
} trv_json_kind;

typedef struct trv_json {
    trv_json_kind kind;
    uint32_t count; // Of bytes, items or members.
    union {
        bool boolean;
        const char *bytes; // Of a number or a string, with no NUL at the end.
        const struct trv_json *items;
        const struct trv_json_member *members;
    };
} trv_json;

typedef struct trv_json_member {
    trv_string key;
    trv_json value;
} trv_json_member;

// Errors give the line and column.
TRV_MUST_USE trv_status trv_json_parse(trv_arena *arena, trv_string text,
                                       const trv_json **out_root);

// The same with a limit other than TRV_LIMIT_NESTING.
TRV_MUST_USE trv_status trv_json_parse_nested(trv_arena *arena, trv_string text, int most_levels,
                                              const trv_json **out_root);

// The same for a file, which the arena keeps mapped. Errors also name the path.
TRV_MUST_USE trv_status trv_json_parse_file(trv_arena *arena, const char *path,
                                            const trv_json **out_root);

// Everything below takes NULL for a value, as it would `null`, so that lookups can be chained.

static inline trv_json_kind trv_json_kind_of(const trv_json *value) {
    return value ? value->kind : TRV_JSON_NULL;
}

// The text of a string or a number, and "" for anything else.
static inline trv_string trv_json_text(const trv_json *value) {
    bool has_text = value && (value->kind == TRV_JSON_STRING || value->kind == TRV_JSON_NUMBER);
    return has_text ? (trv_string){value->bytes, value->count} : (trv_string){"", 0};
}

// The length of an array, and 0 for anything else.
static inline size_t trv_json_item_count(const trv_json *value) {
    return trv_json_kind_of(value) == TRV_JSON_ARRAY ? value->count : 0;
}

// The size of an object, and 0 for anything else.
static inline size_t trv_json_member_count(const trv_json *value) {
    return trv_json_kind_of(value) == TRV_JSON_OBJECT ? value->count : 0;
}

// With its article, for messages: "an array".
const char *trv_json_kind_name(trv_json_kind kind);

// The value of a member, or NULL. The search is linear, and the last of equal keys wins.
const trv_json *trv_json_find(const trv_json *object, const char *key);
const trv_json *trv_json_find_string(const trv_json *object, trv_string key);

// A value as one type, or an error such as `expected an integer, found the string "3"`. A whole
// number may be written as 3.0 or 1e3.
TRV_MUST_USE trv_status trv_json_expect(const trv_json *value, trv_json_kind kind);
TRV_MUST_USE trv_status trv_json_to_i64(const trv_json *value, int64_t *out_value);
TRV_MUST_USE trv_status trv_json_to_f64(const trv_json *value, double *out_value);

// A member that must be there, and of that kind. Errors name the key.
TRV_MUST_USE trv_status trv_json_require(const trv_json *object, const char *key,
                                         trv_json_kind kind, const trv_json **out_value);

// Optional members: one that is absent or null leaves `value`, its default, as it is. One of
// another type is an error that names the key.
TRV_MUST_USE trv_status trv_json_get(const trv_json *object, const char *key, trv_json_kind kind,
                                     const trv_json **value);
TRV_MUST_USE trv_status trv_json_get_bool(const trv_json *object, const char *key, bool *value);
TRV_MUST_USE trv_status trv_json_get_i64(const trv_json *object, const char *key, int64_t *value);
TRV_MUST_USE trv_status trv_json_get_f64(const trv_json *object, const char *key, double *value);
TRV_MUST_USE trv_status trv_json_get_string(const trv_json *object, const char *key,
                                            trv_string *value);

// A string in quotes, escaped as by Python's json.dumps. Bytes that are not UTF-8 become U+FFFD.
void trv_json_quote(trv_writer *writer, trv_string string, bool ascii_only);

// These write one document into a writer that holds nothing else, and put in the commas themselves.
// A bracket is one of "[]{}".
void trv_json_write_bracket(trv_writer *writer, char bracket);
void trv_json_write_key(trv_writer *writer, trv_string key);
void trv_json_write_string(trv_writer *writer, trv_string string);
void trv_json_write_i64(trv_writer *writer, int64_t value);
void trv_json_write(trv_writer *writer, const trv_json *value);

// A key with its value, or with the bracket that opens it. A NULL or empty text writes nothing.
void trv_json_open_member(trv_writer *writer, const char *key, char bracket);
void trv_json_write_text_member(trv_writer *writer, const char *key, const char *text);
void trv_json_write_integer_member(trv_writer *writer, const char *key, int64_t value);

#endif
