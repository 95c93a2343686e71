// Types and lists of dimensions.
#ifndef TRV_TENSOR_TYPE_H
#define TRV_TENSOR_TYPE_H

#include "base/status.h"
#include "tensor/dtype.h"

static inline int64_t trv_symbol_dim(size_t index) {
    return INT64_MIN + 1 + (int64_t)index;
}

static inline size_t trv_symbol_index(int64_t dim) {
    return (size_t)dim - (size_t)trv_symbol_dim(0);
}

// The argument of "%s" in a message.
#define TRV_SHOW_TYPE(type) (trv_type_describe(type).text)

// Checks a type from outside: its dtype, rank, dimensions and size. Symbols pass.
TRV_MUST_USE trv_status trv_type_check(const trv_type *type);

bool trv_type_is_static(const trv_type *type);
bool trv_type_same_dims(const trv_type *a, const trv_type *b);
bool trv_type_equal(const trv_type *a, const trv_type *b);

// The product of the dimensions from axis `start` up to `end`, none of them a symbol.
size_t trv_type_span(const trv_type *type, int start, int end);

// These take a static type that has passed its check.
size_t trv_type_elements(const trv_type *type);
size_t trv_type_bytes(const trv_type *type);

trv_ints trv_type_dims(const trv_type *type);
trv_type trv_type_of(trv_dtype dtype, trv_ints dims);

// The same dimensions, dense, with other elements.
trv_type trv_type_with_dtype(const trv_type *type, trv_dtype dtype);

// The list must have room.
static inline void trv_ints_push(trv_ints *list, int64_t value) {
    list->values[list->count++] = value;
}

// The place of `value` in the list, or -1.
int trv_ints_find(const trv_ints *list, int64_t value);

// `start`, `start` + 1, and so on up to `end`.
trv_ints trv_ints_range(int start, int end);

trv_ints trv_ints_repeat(int64_t value, int count);
bool trv_ints_equal(const trv_ints *a, const trv_ints *b);

// For messages, as in "[2,3]".
trv_type_text trv_ints_describe(const trv_ints *list);

#define TRV_SHOW_INTS(list) (trv_ints_describe(list).text)

#endif
