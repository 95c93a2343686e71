#include <trivet/sparse.h>

#include <math.h>

#include "base/cursor.h"
#include "base/number.h"
#include "import/json/reader.h"

static const trv_allocator *arena_of(const trv_json_reader *reader) {
    return &reader->import->arena.allocator;
}

static trv_status read_dim(const trv_json_reader *reader, const trv_json *value, int64_t *out_dim) {
    if (trv_json_kind_of(value) == TRV_JSON_STRING) {
        uintptr_t known = (uintptr_t)TRV_DIM_UNKNOWN;
        trv_map_get(&reader->symbols, trv_json_text(value), &known);
        *out_dim = (int64_t)known;
        return TRV_OK;
    }

    TRV_TRY(trv_json_to_i64(value, out_dim));
    TRV_EXPECT_DATA(!trv_dim_is_symbol(*out_dim), "%lld is out of range", (long long)*out_dim);
    return TRV_OK;
}

static trv_status read_dims(const trv_json_reader *reader, const trv_json *array,
                            trv_ints *out_dims) {
    TRV_TRY(trv_json_expect(array, TRV_JSON_ARRAY));
    TRV_EXPECT_DATA(array->count <= TRV_MAX_RANK, "%u dimensions are past the limit of %d",
                    array->count, TRV_MAX_RANK);

    *out_dims = (trv_ints){(int)array->count};
    for (size_t i = 0; i < array->count; i++) {
        TRV_TRY(read_dim(reader, &array->items[i], &out_dims->values[i]));
    }
    return TRV_OK;
}

// NULL for null.
static trv_status read_optional_text(const trv_json_reader *reader, const trv_json *value,
                                     const char **out_text) {
    *out_text = NULL;
    if (trv_json_kind_of(value) == TRV_JSON_NULL) {
        return TRV_OK;
    }

    TRV_TRY(trv_json_expect(value, TRV_JSON_STRING));
    return TRV_ALLOCATED(*out_text = trv_string_copy(arena_of(reader), trv_json_text(value)));
}

trv_status trv_json_read_text(const trv_json_reader *reader, const trv_json *object,
                              const char *key, const char **out_text) {
    trv_status status = read_optional_text(reader, trv_json_find(object, key), out_text);
    *out_text = *out_text ? *out_text : "";
    return trv_annotate(status, "%s", key);
}

static trv_status read_dtype(const trv_json_reader *reader, const trv_json *value,
                             trv_dtype *out_dtype) {
    const char *name = NULL;
    TRV_TRY(trv_json_expect(value, TRV_JSON_STRING));
    TRV_TRY(read_optional_text(reader, value, &name));
    *out_dtype = trv_dtype_from_name(name);
    TRV_EXPECT_DATA(*out_dtype != TRV_DTYPE_NONE || strcmp(name, "none") == 0,
                    "unknown element type '%s'", name);
    return TRV_OK;
}

trv_status trv_json_read_type(const trv_json_reader *reader, const trv_json *object,
                              trv_type *out_type) {
    trv_dtype dtype = TRV_DTYPE_NONE;
    trv_ints dims;
    trv_string storage = trv_string_of("dense");
    TRV_TRY(trv_annotate(read_dtype(reader, trv_json_find(object, "dtype"), &dtype), "dtype"));
    TRV_TRY(trv_annotate(read_dims(reader, trv_json_find(object, "dims"), &dims), "dims"));
    TRV_TRY(trv_json_get_string(object, "storage", &storage));

    *out_type = trv_type_of(dtype, dims);
    out_type->storage = trv_string_is(storage, "sparse") ? TRV_SPARSE : TRV_DENSE;
    TRV_EXPECT_DATA(out_type->storage == TRV_SPARSE || trv_string_is(storage, "dense"),
                    "unknown storage '%.*s'", TRV_SHOW(storage));
    return trv_type_check(out_type);
}

// "inf", "-inf", or "nan:" and the bits in hexadecimal.
static bool parse_special(trv_string text, trv_dtype dtype, trv_element *out_element) {
    trv_cursor cursor = trv_cursor_of_text(text);
    if (!trv_cursor_accept(&cursor, "nan:")) {
        trv_element_set_f64(dtype, out_element, 0, text.size == 3 ? INFINITY : -INFINITY);
        return trv_string_is(text, "inf") || trv_string_is(text, "-inf");
    }

    for (; trv_hex_value(trv_cursor_peek(&cursor, 0)) >= 0; cursor.at++) {
        out_element->u64 =
            out_element->u64 << 4 | (uint64_t)trv_hex_value(trv_cursor_peek(&cursor, 0));
    }
    return trv_cursor_left(&cursor) == 0 && isnan(trv_element_get_f64(dtype, out_element, 0));
}

static bool parse_element(const trv_json *value, trv_dtype dtype, trv_element *out_element) {
    trv_string text = trv_json_text(value);
    if (trv_json_kind_of(value) != TRV_JSON_NUMBER) {
        return trv_dtype_is(dtype, TRV_KIND_FLOAT) && parse_special(text, dtype, out_element);
    }
    if (dtype == TRV_U64) {
        return trv_parse_u64(text, &out_element->u64) == text.size;
    }

    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        double real = 0;
        size_t length = trv_parse_f64(text, &real);
        trv_element_set_f64(dtype, out_element, 0, real);
        return length == text.size;
    }

    int64_t integer = 0;
    size_t length = trv_parse_i64(text, &integer);
    trv_element_set_i64(dtype, out_element, 0, integer);
    return length == text.size && trv_element_get_i64(dtype, out_element, 0) == integer;
}

static trv_status read_element(const trv_json *value, trv_dtype dtype, void *elements,
                               size_t index) {
    trv_element element = {0};
    TRV_EXPECT_DATA(parse_element(value, dtype, &element),
                    "expected a value of %s, found %s '%.*s'", trv_dtype_name(dtype),
                    trv_json_kind_name(trv_json_kind_of(value)), TRV_SHOW(trv_json_text(value)));
    memcpy((char *)elements + index * trv_dtype_size(dtype), &element, trv_dtype_size(dtype));
    return TRV_OK;
}

static trv_status read_sparse(const trv_json_reader *reader, const trv_json *object,
                              const trv_type *type, trv_tensor **out_tensor) {
    const trv_json *entries = NULL;
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    TRV_TRY(trv_json_read_text(reader, object, "format", &options.format));
    TRV_TRY(trv_json_require(object, "entries", TRV_JSON_ARRAY, &entries));
    TRV_EXPECT_DATA(trv_dtype_is(type->dtype, TRV_KIND_PLAIN), "%s cannot be sparse",
                    trv_dtype_name(type->dtype));

    size_t rank = type->rank;
    int64_t *indices = NULL;
    trv_element *values = NULL;
    TRV_TRY(TRV_NEW(arena_of(reader), indices, entries->count * rank));
    TRV_TRY(TRV_NEW(arena_of(reader), values, entries->count));
    for (size_t i = 0; i < entries->count; i++) {
        const trv_json *entry = &entries->items[i];
        TRV_EXPECT_DATA(trv_json_item_count(entry) == rank + 1,
                        "entry %zu must be an index and a value", i);
        for (size_t axis = 0; axis < rank; axis++) {
            TRV_TRY(trv_json_to_i64(&entry->items[axis], &indices[i * rank + axis]));
        }
        TRV_TRY(read_element(&entry->items[rank], type->dtype, values, i));
    }
    return trv_sparse_from_entries(reader->import->runtime, *type, indices, values, entries->count,
                                   &options, out_tensor);
}

static trv_status read_weight(trv_json_reader *reader, trv_string name, const trv_type *type,
                              trv_tensor **out_tensor) {
    const trv_archive_entry *entry = trv_archive_find(&reader->weights, name);
    TRV_EXPECT_DATA(entry, "the weights file has no tensor '%.*s'", TRV_SHOW(name));
    bool is_plain = trv_dtype_is(type->dtype, TRV_KIND_PLAIN);
    trv_type stored = is_plain ? *type : TRV_TYPE(TRV_U8, (int64_t)trv_type_bytes(type));
    TRV_EXPECT_DATA(trv_type_equal(&entry->type, &stored),
                    "expected the weight '%.*s' to be %s, found %s", TRV_SHOW(name),
                    TRV_SHOW_TYPE(&stored), TRV_SHOW_TYPE(&entry->type));

    uintptr_t known = 0;
    if (trv_map_get(&reader->weight_tensors, name, &known) &&
        trv_type_equal(&((trv_tensor *)known)->type, type)) {
        *out_tensor = trv_tensor_retain((trv_tensor *)known);
        return TRV_OK;
    }
    TRV_TRY(trv_tensor_from_file(reader->import->runtime, type, entry->file, entry->offset,
                                 out_tensor));
    return trv_map_put(&reader->weight_tensors, name, (uintptr_t)*out_tensor);
}

static trv_status read_inline(const trv_json_reader *reader, const trv_json *object,
                              const trv_type *type, trv_tensor **out_tensor) {
    const trv_json *elements = NULL;
    TRV_TRY(trv_json_require(object, "elements", TRV_JSON_ARRAY, &elements));
    trv_dtype dtype = trv_dtype_is(type->dtype, TRV_KIND_PLAIN) ? type->dtype : TRV_U8;
    size_t count = trv_type_bytes(type) / trv_dtype_size(dtype);
    TRV_EXPECT_DATA(elements->count == count, "%s has %zu elements, but %u are listed",
                    TRV_SHOW_TYPE(type), count, elements->count);

    TRV_TRY(trv_tensor_allocate(reader->import->runtime, type, out_tensor));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(read_element(&elements->items[i], dtype, (*out_tensor)->data, i));
    }
    return TRV_OK;
}

// The import's arena keeps the tensor.
static trv_status read_tensor(trv_json_reader *reader, const trv_json *object,
                              trv_tensor **out_tensor) {
    trv_type type;
    trv_string weight = {0};
    TRV_TRY(trv_json_read_type(reader, object, &type));
    TRV_TRY(trv_json_get_string(object, "weight", &weight));
    TRV_EXPECT_DATA(trv_type_is_static(&type), "a constant cannot be %s", TRV_SHOW_TYPE(&type));

    trv_status status = type.storage == TRV_SPARSE ? read_sparse(reader, object, &type, out_tensor)
                        : weight.data              ? read_weight(reader, weight, &type, out_tensor)
                                                   : read_inline(reader, object, &type, out_tensor);
    if (!status) {
        status = trv_tensor_keep(*out_tensor, &reader->import->arena);
    }
    trv_tensor_release(*out_tensor);
    return status;
}

static trv_status read_list(const trv_json_reader *reader, const trv_json *array,
                            trv_attribute_list *out_list) {
    trv_attribute *items = NULL;
    TRV_TRY(trv_json_expect(array, TRV_JSON_ARRAY));
    TRV_TRY(TRV_NEW(arena_of(reader), items, array->count));
    *out_list = (trv_attribute_list){items, array->count};

    for (size_t i = 0; i < array->count; i++) {
        const trv_json *item = &array->items[i];
        TRV_TRY(trv_json_read_text(reader, item, "name", &items[i].name));
        TRV_TRY(trv_json_get_i64(item, "integer", &items[i].integer));
        TRV_TRY(read_element(trv_json_find(item, "real"), TRV_F64, &items[i].real, 0));
        TRV_TRY(read_optional_text(reader, trv_json_find(item, "text"), &items[i].text));
    }
    return TRV_OK;
}

static trv_status read_op(const trv_json *value, trv_op *out_op) {
    *out_op = trv_op_from_name(trv_json_text(value));
    TRV_EXPECT_DATA(*out_op != TRV_OP_COUNT || trv_json_kind_of(value) == TRV_JSON_NULL,
                    "unknown op '%.*s'", TRV_SHOW(trv_json_text(value)));
    return TRV_OK;
}

static trv_status read_field(trv_json_reader *reader, const trv_json *value, trv_field_kind kind,
                             void *place) {
    switch (kind) {
    case TRV_FIELD_BOOL:
        TRV_TRY(trv_json_expect(value, TRV_JSON_BOOL));
        *(bool *)place = value->boolean;
        return TRV_OK;
    case TRV_FIELD_INT:
        return trv_json_to_i64(value, place);
    case TRV_FIELD_DIM:
        return read_dim(reader, value, place);
    case TRV_FIELD_INTS:
    case TRV_FIELD_DIMS:
        return read_dims(reader, value, place);
    case TRV_FIELD_FLOAT:
        return read_element(value, TRV_F64, place, 0);
    case TRV_FIELD_DTYPE:
        return read_dtype(reader, value, place);
    case TRV_FIELD_OP:
        return read_op(value, place);
    case TRV_FIELD_TEXT:
        return read_optional_text(reader, value, place);
    case TRV_FIELD_TENSOR:
        return read_tensor(reader, value, place);
    case TRV_FIELD_CUSTOM_OP:
        *(trv_custom_op **)place = trv_import_find_custom_op(reader->import, trv_json_text(value));
        return TRV_OK;
    case TRV_FIELD_LIST:
        return read_list(reader, value, place);
    }
    return TRV_OK;
}

trv_status trv_json_read_attributes(trv_json_reader *reader, const trv_json *object,
                                    const trv_schema *schema,
                                    trv_attribute_storage *out_attributes) {
    memset(out_attributes, 0, schema->size);
    size_t count = 0;
    for (size_t i = 0; i < schema->field_count; i++) {
        const trv_field *field = &schema->fields[i];
        if (field->is_private) {
            continue;
        }

        count++;
        const trv_json *value = trv_json_find(object, field->name);
        TRV_EXPECT_DATA(value, "the attribute %s is missing", field->name);
        TRV_TRY(trv_annotate(
            read_field(reader, value, field->kind, trv_field_in(field, out_attributes)), "%s",
            field->name));
    }

    TRV_EXPECT_DATA(trv_json_member_count(object) == count, "expected %zu attributes, found %zu",
                    count, trv_json_member_count(object));
    return TRV_OK;
}
