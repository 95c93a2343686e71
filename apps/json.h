// JSON for the command: the library's reader behind a few functions, and quoting.
//
// Every function takes NULL for a value, so lookups can be chained. What json_parse gives, and
// every `const char *`, lasts as long as the command and is for the main thread alone. The rest
// keeps no memory, and serves any thread.
#ifndef TRIVET_APPS_JSON_H
#define TRIVET_APPS_JSON_H

#include <trivet/status.h>

#include "buffer.h"

typedef const struct trv_json *json_value;

// The text must outlive the value.
TRV_MUST_USE trv_status json_parse(const char *text, size_t size, json_value *out_root);

// The same into a document, which the caller frees, after a failure too.
typedef struct trv_arena json_document;
TRV_MUST_USE trv_status json_open(text_view text, json_document **out_document,
                                  json_value *out_root);
void json_close(json_document *document);

bool json_is_null(json_value value);
bool json_is_boolean(json_value value);
bool json_is_number(json_value value);
bool json_is_string(json_value value);
bool json_is_array(json_value value);
bool json_is_object(json_value value);

json_value json_member(json_value object, const char *key);

// The items of an array, or the values of an object.
size_t json_count(json_value value);
json_value json_at(json_value value, size_t index);

text_view json_key_at(json_value object, size_t index);

// "an array", "a string" and so on.
const char *json_kind_name(json_value value);

// These give false if the value is not of that kind. A whole number may be written as 3.0.
bool json_is_true(json_value value);
bool json_to_integer(json_value value, int64_t *out_integer);
bool json_to_real(json_value value, double *out_real);

// The bytes of a string or a number, valid as long as the value. Empty for anything else.
text_view json_view(json_value value);

// The text of a string or a number. NULL for anything else, and for a text that holds a NUL.
const char *json_text(json_value value);

// The value, written compactly.
const char *json_source(json_value value);

// A string in quotes. Bytes that are not UTF-8 become U+FFFD.
const char *json_quote(const char *text, size_t size);

// The last two, at the end of a buffer.
void append_json(buffer *to, json_value value);
void append_quoted(buffer *to, text_view text);

#endif
