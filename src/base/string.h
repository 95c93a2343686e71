// A view of bytes that someone else owns. It need not end in a NUL.
#ifndef TRV_BASE_STRING_H
#define TRV_BASE_STRING_H

#include <string.h>

#include "base/allocator.h"

typedef struct trv_string {
    const char *data;
    size_t size;
} trv_string;

// The arguments of "%.*s" in a message, cut to a length that a person will read.
#define TRV_SHOW(string) (int)((string).size < 200 ? (string).size : 200), (string).data

static inline trv_string trv_string_of(const char *text) {
    return (trv_string){text, strlen(text)};
}

static inline bool trv_string_equal(trv_string a, trv_string b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool trv_string_is(trv_string string, const char *text) {
    return trv_string_equal(string, trv_string_of(text));
}

// Negative, zero or positive, in the order of the bytes.
static inline int trv_string_compare(trv_string a, trv_string b) {
    size_t shared = a.size < b.size ? a.size : b.size;
    int order = shared > 0 ? memcmp(a.data, b.data, shared) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

// The bytes from `start` up to `end`, both clamped to the string.
trv_string trv_string_slice(trv_string string, size_t start, size_t end);

bool trv_string_starts_with(trv_string string, const char *prefix);
bool trv_string_ends_with(trv_string string, const char *suffix);

// Ignores the case of ASCII letters, in any locale.
bool trv_string_is_any_case(trv_string string, const char *text);

// The offset of the first `part` at or after `start`, or SIZE_MAX.
size_t trv_string_find(trv_string string, trv_string part, size_t start);

// A copy that ends in a NUL, or NULL if memory runs out.
char *trv_string_copy(const trv_allocator *allocator, trv_string string);

#endif
