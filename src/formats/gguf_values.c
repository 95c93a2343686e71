// Typed access to a GGUF file's metadata.
#include "formats/gguf.h"

static const char *describe(trv_gguf_kind kind, bool is_array) {
    static const char *const names[][2] = {
        [TRV_GGUF_BOOL] = {"a boolean", "an array of booleans"},
        [TRV_GGUF_INTEGER] = {"an integer", "an array of integers"},
        [TRV_GGUF_NUMBER] = {"a float", "an array of floats"},
        [TRV_GGUF_STRING] = {"a string", "an array of strings"},
        [TRV_GGUF_ARRAY] = {"an array", "an array of arrays"},
    };
    return names[kind][is_array];
}

static trv_status get(const trv_gguf *gguf, const char *key, trv_gguf_kind kind, bool is_array,
                      const trv_gguf_value **value) {
    uintptr_t place = 0;
    if (!trv_map_get(&gguf->places, trv_string_of(key), &place)) {
        return TRV_OK;
    }

    const trv_gguf_value *found = &gguf->values.items[place];
    bool fits = found->kind == kind || (kind == TRV_GGUF_NUMBER && found->kind == TRV_GGUF_INTEGER);
    TRV_REQUIRE(fits && found->is_array == is_array, TRV_INVALID_DATA, "%s: expected %s, found %s",
                key, describe(kind, is_array), describe(found->kind, found->is_array));
    *value = found;
    return TRV_OK;
}

trv_status trv_gguf_get_array(const trv_gguf *gguf, const char *key, trv_gguf_kind kind,
                              const trv_gguf_value **value) {
    return get(gguf, key, kind, true, value);
}

trv_status trv_gguf_get_bool(const trv_gguf *gguf, const char *key, bool *value) {
    const trv_gguf_value *found = NULL;
    TRV_TRY(get(gguf, key, TRV_GGUF_BOOL, false, &found));
    *value = found ? trv_gguf_i64_at(found, 0) != 0 : *value;
    return TRV_OK;
}

trv_status trv_gguf_get_i64(const trv_gguf *gguf, const char *key, int64_t *value) {
    const trv_gguf_value *found = NULL;
    TRV_TRY(get(gguf, key, TRV_GGUF_INTEGER, false, &found));
    *value = found ? trv_gguf_i64_at(found, 0) : *value;
    return TRV_OK;
}

trv_status trv_gguf_get_string(const trv_gguf *gguf, const char *key, trv_string *value) {
    const trv_gguf_value *found = NULL;
    TRV_TRY(get(gguf, key, TRV_GGUF_STRING, false, &found));
    *value = found ? trv_gguf_next_string(&(trv_cursor){found->bytes}) : *value;
    return TRV_OK;
}

// Room for one element of any type, aligned.
typedef union element {
    uint64_t integer;
    float single;
    double real;
} element;

static element element_at(const trv_gguf_value *value, size_t index) {
    element copy = {0};
    size_t size = trv_dtype_size(value->dtype);
    memcpy(&copy, value->bytes.data + index * size, size);
    return copy;
}

int64_t trv_gguf_i64_at(const trv_gguf_value *value, size_t index) {
    element copy = element_at(value, index);
    return trv_element_get_i64(value->dtype, &copy, 0);
}

double trv_gguf_f64_at(const trv_gguf_value *value, size_t index) {
    element copy = element_at(value, index);
    return trv_element_get_f64(value->dtype, &copy, 0);
}
