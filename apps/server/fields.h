// Reads a request's parameters. Each error names its parameter by path: `messages[2].content`.
//
// A member that is absent or null is not given, and leaves its default as it is.
#ifndef TRIVET_APPS_SERVER_FIELDS_H
#define TRIVET_APPS_SERVER_FIELDS_H

#include "json.h"
#include "server/api_error.h"

typedef struct field {
    json_value value; // May be NULL.
    api_error *error;
    char path[PARAMETER_SIZE];
} field;

field member_of(field object, const char *key);
field item_of(field array, size_t index);

static inline bool is_given(field one) {
    return !json_is_null(one.value);
}

static inline bool has_failed(field one) {
    return one.error->status != 0;
}

// These give false, and a 400.
__attribute__((format(printf, 3, 4))) bool reject(field one, const char *code, const char *format,
                                                  ...);
bool reject_type(field one, const char *expected);

// An error unless it is given.
field required(field one);

// Each of these gives true if the field is given and right.
bool read_flag(field one, bool *flag);
bool read_count(field one, size_t least, size_t most, size_t *count);
bool read_real(field one, double least, double most, float *real);
bool read_string(field one, text_view *text);
bool read_word(field one, const char *choices, text_view *word); // As view_is_among takes them.
bool is_array_of(field one, size_t least, size_t most);

// `keys` are the members that it may have, or NULL for any.
bool is_object_with(field one, const char *keys);

#endif
