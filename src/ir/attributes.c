#include "ir/attributes.h"

#include "ir/op.h"

// Tensors up to this size are compared by their elements.
enum {
    SMALL_TENSOR_BYTES = 256
};

int64_t *trv_field_dims(const trv_field *field, const void *attributes, size_t *out_count) {
    if (field->kind == TRV_FIELD_DIMS) {
        trv_ints *list = trv_field_in(field, attributes);
        *out_count = list->count;
        return list->values;
    }

    *out_count = field->kind == TRV_FIELD_DIM;
    return trv_field_in(field, attributes);
}

static trv_status copy_text(const trv_allocator *allocator, const char **text) {
    return *text ? TRV_ALLOCATED(*text = trv_string_copy(allocator, trv_string_of(*text))) : TRV_OK;
}

static trv_status copy_list(const trv_allocator *allocator, trv_attribute_list *list) {
    TRV_REQUIRE(list->items || list->count == 0, TRV_INVALID_ARGUMENT, "the list is NULL");
    trv_attribute *items = NULL;
    TRV_TRY(TRV_NEW_COPY(allocator, items, list->items, list->count));
    list->items = items;

    for (size_t i = 0; i < list->count; i++) {
        TRV_REQUIRE(items[i].name, TRV_INVALID_ARGUMENT, "item %zu has no name", i);
        TRV_TRY(copy_text(allocator, &items[i].name));
        TRV_TRY(copy_text(allocator, &items[i].text));
    }
    return TRV_OK;
}

static trv_status check_list(const trv_ints *list, bool may_hold_symbols) {
    TRV_REQUIRE(list->count >= 0 && list->count <= TRV_MAX_RANK, TRV_OUT_OF_RANGE,
                "it has %d entries, and the limit is %d", list->count, TRV_MAX_RANK);
    for (int i = 0; i < list->count; i++) {
        TRV_REQUIRE(may_hold_symbols || !trv_dim_is_symbol(list->values[i]), TRV_INVALID_ARGUMENT,
                    "expected numbers, found %s", TRV_SHOW_INTS(list));
    }
    return TRV_OK;
}

// Checks a field of the copy, and gives it its own texts.
static trv_status complete_field(trv_field_kind kind, void *place, const trv_allocator *allocator) {
    switch (kind) {
    case TRV_FIELD_INTS:
    case TRV_FIELD_DIMS:
        return check_list(place, kind == TRV_FIELD_DIMS);
    case TRV_FIELD_DTYPE:
        TRV_REQUIRE((unsigned)*(trv_dtype *)place < TRV_DTYPE_COUNT, TRV_INVALID_ARGUMENT,
                    "%d is not an element type", (int)*(trv_dtype *)place);
        return TRV_OK;
    case TRV_FIELD_OP:
        TRV_REQUIRE((unsigned)*(trv_op *)place <= TRV_OP_COUNT, TRV_INVALID_ARGUMENT,
                    "%d is not an op", (int)*(trv_op *)place);
        return TRV_OK;
    case TRV_FIELD_TENSOR:
        TRV_REQUIRE(*(trv_tensor **)place, TRV_INVALID_ARGUMENT, "it is NULL");
        return TRV_OK;
    case TRV_FIELD_CUSTOM_OP:
        TRV_REQUIRE(*(trv_custom_op **)place, TRV_INVALID_ARGUMENT, "it is NULL");
        return TRV_OK;
    case TRV_FIELD_TEXT:
        return copy_text(allocator, place);
    case TRV_FIELD_LIST:
        return copy_list(allocator, place);
    default:
        return TRV_OK;
    }
}

trv_status trv_attributes_copy(const trv_schema *schema, const void *attributes,
                               const trv_allocator *allocator, void **out_copy) {
    *out_copy = NULL;
    if (schema->size == 0) {
        return TRV_OK;
    }

    TRV_REQUIRE(attributes, TRV_INVALID_ARGUMENT, "its attributes are missing");
    TRV_TRY(TRV_ALLOCATED(*out_copy = trv_allocate_copy(allocator, attributes, 1, schema->size)));
    for (size_t i = 0; i < schema->field_count; i++) {
        const trv_field *field = &schema->fields[i];
        trv_status status = complete_field(field->kind, trv_field_in(field, *out_copy), allocator);
        if (status) {
            return trv_annotate(status, "%s", field->name);
        }
    }
    return TRV_OK;
}

static void release_custom_op(void *op) {
    trv_custom_op_release(op);
}

trv_status trv_attributes_keep(const trv_schema *schema, const void *attributes, trv_arena *arena) {
    for (size_t i = 0; i < schema->field_count; i++) {
        void *place = trv_field_in(&schema->fields[i], attributes);
        if (schema->fields[i].kind == TRV_FIELD_TENSOR) {
            TRV_TRY(trv_tensor_keep(*(trv_tensor **)place, arena));
        } else if (schema->fields[i].kind == TRV_FIELD_CUSTOM_OP) {
            trv_custom_op *op = trv_custom_op_retain(*(trv_custom_op **)place);
            TRV_TRY(trv_arena_adopt(arena, release_custom_op, op));
        }
    }
    return TRV_OK;
}

static void write_ints_key(const trv_ints *list, trv_writer *key) {
    trv_write_byte(key, list->count);
    trv_write(key, list->values, list->count * sizeof(int64_t));
}

static void write_text_key(const char *text, trv_writer *key) {
    trv_write_byte(key, text != NULL);
    trv_write(key, text, text ? strlen(text) + 1 : 0);
}

static void write_tensor_key(const trv_tensor *tensor, trv_writer *key) {
    trv_ints dims = trv_type_dims(&tensor->type);
    trv_write_byte(key, tensor->type.dtype);
    trv_write_byte(key, tensor->type.storage);
    write_ints_key(&dims, key);

    bool by_elements = trv_tensor_data(tensor) && tensor->size <= SMALL_TENSOR_BYTES;
    trv_write_byte(key, by_elements);
    if (by_elements) {
        trv_write(key, tensor->data, tensor->size);
    } else {
        trv_write(key, &tensor->data, sizeof tensor->data);
    }
}

static void write_list_key(const trv_attribute_list *list, trv_writer *key) {
    trv_write(key, &list->count, sizeof list->count);
    for (size_t i = 0; i < list->count; i++) {
        write_text_key(list->items[i].name, key);
        trv_write(key, &list->items[i].integer, sizeof(int64_t));
        trv_write(key, &list->items[i].real, sizeof(double));
        write_text_key(list->items[i].text, key);
    }
}

void trv_attributes_write_key(const trv_schema *schema, const void *attributes, trv_writer *key) {
    static const size_t plain_sizes[] = {
        [TRV_FIELD_BOOL] = sizeof(bool),        [TRV_FIELD_INT] = sizeof(int64_t),
        [TRV_FIELD_DIM] = sizeof(int64_t),      [TRV_FIELD_FLOAT] = sizeof(double),
        [TRV_FIELD_DTYPE] = sizeof(trv_dtype),  [TRV_FIELD_OP] = sizeof(trv_op),
        [TRV_FIELD_CUSTOM_OP] = sizeof(void *),
    };

    for (size_t i = 0; i < schema->field_count; i++) {
        const void *place = trv_field_in(&schema->fields[i], attributes);
        switch (schema->fields[i].kind) {
        case TRV_FIELD_INTS:
        case TRV_FIELD_DIMS:
            write_ints_key(place, key);
            break;
        case TRV_FIELD_TEXT:
            write_text_key(*(const char *const *)place, key);
            break;
        case TRV_FIELD_TENSOR:
            write_tensor_key(*(trv_tensor *const *)place, key);
            break;
        case TRV_FIELD_LIST:
            write_list_key(place, key);
            break;
        default:
            trv_write(key, place, plain_sizes[schema->fields[i].kind]);
        }
    }
}
