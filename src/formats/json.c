// Typed access to a JSON tree, with messages that say what was expected and what was found.
#include "formats/json.h"

#include <math.h>

#include "base/number.h"

const char *trv_json_kind_name(trv_json_kind kind) {
    static const char *const names[] = {"null",     "a boolean", "a number",
                                        "a string", "an array",  "an object"};
    return names[kind];
}

const trv_json *trv_json_find_string(const trv_json *object, trv_string key) {
    for (size_t i = trv_json_member_count(object); i > 0; i--) {
        if (trv_string_equal(object->members[i - 1].key, key)) {
            return &object->members[i - 1].value;
        }
    }
    return NULL;
}

const trv_json *trv_json_find(const trv_json *object, const char *key) {
    return trv_json_find_string(object, trv_string_of(key));
}

static trv_status mismatch(const trv_json *value, const char *expected) {
    trv_string text = trv_json_text(value);
    switch (trv_json_kind_of(value)) {
    case TRV_JSON_NUMBER:
        return trv_fail(TRV_INVALID_DATA, "expected %s, found %.*s", expected, TRV_SHOW(text));
    case TRV_JSON_STRING:
        return trv_fail(TRV_INVALID_DATA, "expected %s, found the string \"%.*s\"", expected,
                        TRV_SHOW(text));
    default:
        return trv_fail(TRV_INVALID_DATA, "expected %s, found %s", expected,
                        trv_json_kind_name(trv_json_kind_of(value)));
    }
}

trv_status trv_json_expect(const trv_json *value, trv_json_kind kind) {
    return trv_json_kind_of(value) == kind ? TRV_OK : mismatch(value, trv_json_kind_name(kind));
}

trv_status trv_json_to_f64(const trv_json *value, double *out_value) {
    *out_value = 0;
    TRV_TRY(trv_json_expect(value, TRV_JSON_NUMBER));
    trv_parse_f64(trv_json_text(value), out_value);
    return TRV_OK;
}

trv_status trv_json_to_i64(const trv_json *value, int64_t *out_value) {
    *out_value = 0;
    if (trv_json_kind_of(value) != TRV_JSON_NUMBER) {
        return mismatch(value, "an integer");
    }
    if (trv_parse_i64(trv_json_text(value), out_value) == value->count) {
        return TRV_OK;
    }

    double real = 0;
    trv_parse_f64(trv_json_text(value), &real);
    if (real != floor(real) || fabs(real) >= 0x1p63) {
        *out_value = 0;
        return mismatch(value, real == floor(real) ? "an integer of 64 bits" : "an integer");
    }
    *out_value = (int64_t)real;
    return TRV_OK;
}

trv_status trv_json_require(const trv_json *object, const char *key, trv_json_kind kind,
                            const trv_json **out_value) {
    *out_value = NULL;
    TRV_TRY(trv_json_expect(object, TRV_JSON_OBJECT));
    const trv_json *member = trv_json_find(object, key);
    TRV_REQUIRE(member, TRV_INVALID_DATA, "\"%s\" is missing", key);
    TRV_TRY(trv_annotate(trv_json_expect(member, kind), "\"%s\"", key));

    *out_value = member;
    return TRV_OK;
}

trv_status trv_json_get(const trv_json *object, const char *key, trv_json_kind kind,
                        const trv_json **value) {
    const trv_json *member = trv_json_find(object, key);
    if (trv_json_kind_of(member) != TRV_JSON_NULL) {
        TRV_TRY(trv_annotate(trv_json_expect(member, kind), "\"%s\"", key));
        *value = member;
    }
    return TRV_OK;
}

trv_status trv_json_get_bool(const trv_json *object, const char *key, bool *value) {
    const trv_json *member = NULL;
    TRV_TRY(trv_json_get(object, key, TRV_JSON_BOOL, &member));
    *value = member ? member->boolean : *value;
    return TRV_OK;
}

trv_status trv_json_get_string(const trv_json *object, const char *key, trv_string *value) {
    const trv_json *member = NULL;
    TRV_TRY(trv_json_get(object, key, TRV_JSON_STRING, &member));
    *value = member ? trv_json_text(member) : *value;
    return TRV_OK;
}

trv_status trv_json_get_i64(const trv_json *object, const char *key, int64_t *value) {
    const trv_json *member = trv_json_find(object, key);
    return trv_json_kind_of(member) == TRV_JSON_NULL
               ? TRV_OK
               : trv_annotate(trv_json_to_i64(member, value), "\"%s\"", key);
}

trv_status trv_json_get_f64(const trv_json *object, const char *key, double *value) {
    const trv_json *member = trv_json_find(object, key);
    return trv_json_kind_of(member) == TRV_JSON_NULL
               ? TRV_OK
               : trv_annotate(trv_json_to_f64(member, value), "\"%s\"", key);
}
