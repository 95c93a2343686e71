// A node's attributes are a plain struct, and a schema describes its fields. Copying, comparing,
// hashing, printing and replacing symbols are written once, over schemas.
//
//     typedef struct trv_norm_attributes { double epsilon; } trv_norm_attributes;
//     TRV_SCHEMA(norm, TRV_FIELD(norm, epsilon, FLOAT));
#ifndef TRV_IR_ATTRIBUTES_H
#define TRV_IR_ATTRIBUTES_H

#include <trivet/custom.h>

#include "tensor/tensor.h"

// No attributes struct is larger, so a copy of any can live on the stack.
typedef struct trv_attribute_storage {
    int64_t words[160];
} trv_attribute_storage;

typedef struct trv_attribute_list {
    const trv_attribute *items;
    size_t count;
} trv_attribute_list;

typedef enum trv_field_kind {
    TRV_FIELD_BOOL,      // bool
    TRV_FIELD_INT,       // int64_t
    TRV_FIELD_INTS,      // trv_ints
    TRV_FIELD_DIM,       // int64_t that may be a symbol
    TRV_FIELD_DIMS,      // trv_ints that may hold symbols
    TRV_FIELD_FLOAT,     // double
    TRV_FIELD_DTYPE,     // trv_dtype
    TRV_FIELD_OP,        // trv_op
    TRV_FIELD_TEXT,      // const char *, which may be NULL
    TRV_FIELD_TENSOR,    // trv_tensor *
    TRV_FIELD_CUSTOM_OP, // trv_custom_op *
    TRV_FIELD_LIST,      // trv_attribute_list
} trv_field_kind;

typedef struct trv_field {
    const char *name;
    trv_field_kind kind;
    size_t offset;
    bool is_private; // A note between passes. Module JSON leaves it out, and it loads as zero.
} trv_field;

typedef struct trv_schema {
    size_t size;
    size_t field_count;
    const trv_field *fields;
} trv_schema;

#define TRV_FIELD(schema, member, kind) \
    { #member, TRV_FIELD_##kind, offsetof(trv_##schema##_attributes, member) }

#define TRV_PRIVATE_FIELD(schema, member, kind) \
    { #member, TRV_FIELD_##kind, offsetof(trv_##schema##_attributes, member), true }

#define TRV_SCHEMA(schema, ...)                                                             \
    _Static_assert(sizeof(trv_##schema##_attributes) <= sizeof(trv_attribute_storage), ""); \
    static const trv_field schema##_fields[] = {__VA_ARGS__};                               \
    const trv_schema trv_##schema##_schema = {sizeof(trv_##schema##_attributes),            \
                                              sizeof schema##_fields / sizeof(trv_field),   \
                                              schema##_fields}

static inline void *trv_field_in(const trv_field *field, const void *attributes) {
    return (char *)attributes + field->offset;
}

// The dimensions in a field of kind DIM or DIMS. Other kinds have none.
int64_t *trv_field_dims(const trv_field *field, const void *attributes, size_t *out_count);

// Checks the fields, and copies them with their texts and lists.
TRV_MUST_USE trv_status trv_attributes_copy(const trv_schema *schema, const void *attributes,
                                            const trv_allocator *allocator, void **out_copy);

// Keeps the tensors and custom ops that the fields name alive until the arena is cleared.
TRV_MUST_USE trv_status trv_attributes_keep(const trv_schema *schema, const void *attributes,
                                            trv_arena *arena);

// Appends bytes that are equal exactly when the attributes are. Small tensors count by their
// elements, and large ones by their address.
void trv_attributes_write_key(const trv_schema *schema, const void *attributes, trv_writer *key);

#endif
