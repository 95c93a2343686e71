#include "llm/models/settings.h"

#include <math.h>

#include "base/limits.h"
#include "base/number.h"

static void write_element(trv_writer *text, const trv_gguf_value *value, size_t index) {
    if (value->kind == TRV_GGUF_INTEGER) {
        trv_json_write_i64(text, trv_gguf_i64_at(value, index));
        return;
    }

    double real = trv_gguf_f64_at(value, index);
    trv_number_text digits = trv_format_f64(real);
    const char *number = isfinite(real) ? digits.text : "NaN";
    trv_json element = {TRV_JSON_NUMBER, strlen(number), .bytes = number};
    if (value->kind == TRV_GGUF_BOOL) {
        element = (trv_json){TRV_JSON_BOOL, .boolean = real != 0};
    }
    trv_json_write(text, &element);
}

static void write_member(trv_writer *text, trv_string key, const trv_gguf_value *value) {
    if (!value->is_array) {
        trv_json_write_key(text, key);
        if (value->kind == TRV_GGUF_STRING) {
            trv_json_write_string(text, trv_gguf_next_string(&(trv_cursor){value->bytes}));
        } else {
            write_element(text, value, 0);
        }
    } else if (value->dtype != TRV_DTYPE_NONE && value->count <= TRV_LIMIT_LAYERS) {
        trv_json_write_key(text, key);
        trv_json_write_bracket(text, '[');
        for (size_t i = 0; i < value->count; i++) {
            write_element(text, value, i);
        }
        trv_json_write_bracket(text, ']');
    }
}

trv_status trv_settings_of_gguf(trv_arena *arena, const trv_gguf *gguf, const char *scope,
                                const trv_json **out_object) {
    trv_writer text = {&arena->allocator};
    trv_json_write_bracket(&text, '{');
    for (size_t i = 0; i < gguf->values.count; i++) {
        trv_cursor key = {gguf->values.items[i].key};
        if (trv_cursor_accept(&key, scope) && trv_cursor_accept(&key, ".")) {
            write_member(&text, trv_cursor_rest(&key), &gguf->values.items[i]);
        }
    }
    trv_json_write_bracket(&text, '}');

    TRV_TRY(trv_writer_status(&text));
    return trv_json_parse(arena, trv_writer_string(&text), out_object);
}

void trv_settings_report(trv_settings settings, trv_status status) {
    if (*settings.status) {
        trv_status_release(status);
    } else {
        *settings.status = status;
    }
}

// Reports the status under the setting's name. True if it is TRV_OK.
static bool check(trv_settings settings, const char *json_key, const char *gguf_key,
                  trv_status status) {
    const char *key = settings.is_gguf && gguf_key ? gguf_key : json_key;
    const char *scope = settings.scope ? settings.scope : "";
    trv_settings_report(settings, trv_annotate(status, "%s%s%s", scope, *scope ? "." : "", key));
    return status == TRV_OK;
}

void trv_setting_refuse(trv_settings settings, const char *json_key, const char *gguf_key,
                        trv_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    check(settings, json_key, gguf_key, trv_fail_list(code, format, arguments));
    va_end(arguments);
}

const trv_json *trv_setting(trv_settings settings, const char *json_key, const char *gguf_key) {
    const char *key = settings.is_gguf ? gguf_key : json_key;
    const trv_json *value = key ? trv_json_find(settings.object, key) : NULL;
    return trv_json_kind_of(value) == TRV_JSON_NULL ? NULL : value;
}

static const trv_json *setting_of_kind(trv_settings settings, const char *json_key,
                                       const char *gguf_key, trv_json_kind kind) {
    const trv_json *value = trv_setting(settings, json_key, gguf_key);
    return value && check(settings, json_key, gguf_key, trv_json_expect(value, kind)) ? value
                                                                                      : NULL;
}

trv_settings trv_settings_inside(trv_settings settings, const char *json_key) {
    settings.object = setting_of_kind(settings, json_key, NULL, TRV_JSON_OBJECT);
    settings.scope = json_key;
    return settings;
}

bool trv_setting_flag(trv_settings settings, const char *json_key, const char *gguf_key,
                      bool fallback) {
    const trv_json *value = setting_of_kind(settings, json_key, gguf_key, TRV_JSON_BOOL);
    return value ? value->boolean : fallback;
}

trv_string trv_setting_text(trv_settings settings, const char *json_key, const char *gguf_key,
                            const char *fallback) {
    const trv_json *value = setting_of_kind(settings, json_key, gguf_key, TRV_JSON_STRING);
    return value ? trv_json_text(value) : trv_string_of(fallback);
}

static trv_status to_number(const trv_json *value, bool may_be_zero, double *out_number) {
    TRV_REQUIRE(value, TRV_INVALID_DATA, "this setting is missing");
    TRV_TRY(trv_json_to_f64(value, out_number));
    TRV_REQUIRE(isfinite(*out_number) && (*out_number > 0 || (may_be_zero && *out_number == 0)),
                TRV_INVALID_DATA, "expected a finite number %s, found %.*s",
                may_be_zero ? "that is not negative" : "above 0", TRV_SHOW(trv_json_text(value)));
    return TRV_OK;
}

double trv_setting_number(trv_settings settings, const char *json_key, const char *gguf_key,
                          double fallback) {
    const trv_json *value = trv_setting(settings, json_key, gguf_key);
    double number = 0;
    return value && check(settings, json_key, gguf_key, to_number(value, true, &number)) ? number
                                                                                         : fallback;
}

double trv_setting_scale(trv_settings settings, const char *json_key, const char *gguf_key,
                         double fallback) {
    const trv_json *value = trv_setting(settings, json_key, gguf_key);
    if (!value && fallback != TRV_REQUIRED) {
        return fallback;
    }
    double number = 0;
    return check(settings, json_key, gguf_key, to_number(value, false, &number)) ? number : 1;
}

static trv_status to_integer(const trv_json *value, int least, int64_t *out_integer) {
    TRV_REQUIRE(value, TRV_INVALID_DATA, "this setting is missing");
    TRV_TRY(trv_json_to_i64(value, out_integer));
    TRV_REQUIRE(*out_integer >= least && *out_integer <= TRV_LIMIT_MODEL_SIZE, TRV_INVALID_DATA,
                "expected a number from %d to %d, found %lld", least, TRV_LIMIT_MODEL_SIZE,
                (long long)*out_integer);
    return TRV_OK;
}

int64_t trv_setting_count(trv_settings settings, const char *json_key, const char *gguf_key,
                          int64_t fallback) {
    const trv_json *value = trv_setting(settings, json_key, gguf_key);
    int64_t count = 0;
    return value && check(settings, json_key, gguf_key, to_integer(value, 0, &count)) ? count
                                                                                      : fallback;
}

int64_t trv_setting_size(trv_settings settings, const char *json_key, const char *gguf_key,
                         int64_t fallback) {
    const trv_json *value = trv_setting(settings, json_key, gguf_key);
    if (!value && fallback != TRV_REQUIRED) {
        return fallback;
    }
    int64_t size = 0;
    return check(settings, json_key, gguf_key, to_integer(value, 1, &size)) ? size : 1;
}

int64_t trv_setting_layer_size(trv_settings settings, const char *json_key, const char *gguf_key,
                               int64_t layer, int64_t fallback) {
    const trv_json *list = trv_setting(settings, json_key, gguf_key);
    if (trv_json_kind_of(list) != TRV_JSON_ARRAY) {
        return trv_setting_size(settings, json_key, gguf_key, fallback);
    }

    int64_t size = 0;
    trv_status status = layer < list->count
                            ? to_integer(&list->items[layer], 1, &size)
                            : trv_fail(TRV_INVALID_DATA, "it covers only %u layers", list->count);
    return check(settings, json_key, gguf_key, status) ? size : 1;
}
