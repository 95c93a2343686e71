// JSON for the command: the library's reader behind a few functions, and quoting.
//
// Every function takes NULL for a value, so lookups can be chained. Values and strings last as long
// as the command.
#ifndef TRIVET_APPS_JSON_H
#define TRIVET_APPS_JSON_H

#include <trivet/status.h>

typedef const struct trv_json *json_value;

// The text must outlive the value.
TRV_MUST_USE trv_status json_parse(const char *text, size_t size, json_value *out_root);

bool json_is_array(json_value value);
bool json_is_object(json_value value);

json_value json_member(json_value object, const char *key);

// The items of an array, or the values of an object.
size_t json_count(json_value value);
json_value json_at(json_value value, size_t index);

// The text of a string or a number. NULL for anything else, and for a text that holds a NUL.
const char *json_text(json_value value);

// The value, written compactly.
const char *json_source(json_value value);

// A string in quotes. Bytes that are not UTF-8 become U+FFFD.
const char *json_quote(const char *text, size_t size);

#endif
