// GGUF, versions 2 and 3: typed metadata and named tensors, read in place from mapped files.
#ifndef TRV_FORMATS_GGUF_H
#define TRV_FORMATS_GGUF_H

#include "base/cursor.h"
#include "formats/archive.h"

typedef enum trv_gguf_kind {
    TRV_GGUF_BOOL,
    TRV_GGUF_INTEGER,
    TRV_GGUF_NUMBER, // A float, or an integer where a getter asks for this kind.
    TRV_GGUF_STRING,
    TRV_GGUF_ARRAY, // Only as the kind of the elements of a nested array, which are skipped.
} trv_gguf_kind;

// One metadata entry. A scalar is laid out as an array of one.
typedef struct trv_gguf_value {
    trv_string key;
    trv_gguf_kind kind; // Of the elements.
    trv_dtype dtype;    // Of elements that are booleans or numbers.
    bool is_array;
    size_t count;
    trv_string bytes; // The elements as they lie in the file: checked, and not aligned.
} trv_gguf_value;

typedef struct trv_gguf {
    trv_file *file; // The first, which holds the metadata.
    TRV_ARRAY(trv_gguf_value) values;
    trv_map places;
    trv_archive tensors;
} trv_gguf;

// Everything lives in the arena. Any part of a split model ("NAME-00001-of-00003.gguf") opens the
// whole. Errors name the path.
TRV_MUST_USE trv_status trv_gguf_open(trv_arena *arena, const char *path,
                                      const trv_gguf **out_gguf);

// A key that is absent leaves `value`, its default, as it is. One of another type is an error that
// names it. Integers may have any width.
TRV_MUST_USE trv_status trv_gguf_get_bool(const trv_gguf *gguf, const char *key, bool *value);
TRV_MUST_USE trv_status trv_gguf_get_i64(const trv_gguf *gguf, const char *key, int64_t *value);
TRV_MUST_USE trv_status trv_gguf_get_string(const trv_gguf *gguf, const char *key,
                                            trv_string *value);
TRV_MUST_USE trv_status trv_gguf_get_array(const trv_gguf *gguf, const char *key,
                                           trv_gguf_kind kind, const trv_gguf_value **value);

// An element of booleans or numbers. `index` is below the count.
int64_t trv_gguf_i64_at(const trv_gguf_value *value, size_t index);
double trv_gguf_f64_at(const trv_gguf_value *value, size_t index);

// Strings are read in order: start with `trv_cursor strings = {value->bytes}`.
static inline trv_string trv_gguf_next_string(trv_cursor *strings) {
    uint64_t size = 0;
    trv_string string;
    trv_cursor_read(strings, &size, sizeof size);
    trv_cursor_take(strings, size, &string);
    return string;
}

#endif
