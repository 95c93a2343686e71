#include "server/fields.h"

#include <stdarg.h>
#include <stdio.h>

static field child_of(field parent, text_view key, json_value value) {
    field child = {value, parent.error};
    snprintf(child.path, sizeof child.path, "%.75s%s%.*s", parent.path, parent.path[0] ? "." : "",
             SHOW(key));
    return child;
}

field member_of(field object, const char *key) {
    return child_of(object, view_of(key), json_member(object.value, key));
}

field item_of(field array, size_t index) {
    field item = {json_at(array.value, index), array.error};
    snprintf(item.path, sizeof item.path, "%.120s[%zu]", array.path, index);
    return item;
}

bool reject(field one, const char *code, const char *format, ...) {
    char message[sizeof one.error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return refuse(one.error, STATUS_BAD_REQUEST, code, one.path, "%s", message);
}

bool reject_type(field one, const char *expected) {
    return reject(one, "invalid_type", "expected %s, found %s", expected,
                  json_kind_name(one.value));
}

field required(field one) {
    if (!is_given(one)) {
        reject(one, "missing_required_parameter", "this parameter is required");
    }
    return one;
}

static bool has_type(field one, bool (*is_right)(json_value), const char *expected) {
    return is_given(one) && (is_right(one.value) || reject_type(one, expected));
}

bool read_flag(field one, bool *flag) {
    if (!has_type(one, json_is_boolean, "a boolean")) {
        return false;
    }
    *flag = json_is_true(one.value);
    return true;
}

bool read_count(field one, size_t least, size_t most, size_t *count) {
    if (!has_type(one, json_is_number, "an integer")) {
        return false;
    }

    int64_t found = 0;
    if (!json_to_integer(one.value, &found) || found < (int64_t)least || (size_t)found > most) {
        return reject(one, "invalid_value", "expected an integer from %zu to %zu, found %.*s",
                      least, most, SHOW(json_view(one.value)));
    }
    *count = (size_t)found;
    return true;
}

bool read_real(field one, double least, double most, float *real) {
    if (!has_type(one, json_is_number, "a number")) {
        return false;
    }

    double found = 0;
    if (!json_to_real(one.value, &found) || !(found >= least && found <= most)) {
        return reject(one, "invalid_value", "expected a number from %g to %g, found %.*s", least,
                      most, SHOW(json_view(one.value)));
    }
    *real = (float)found;
    return true;
}

bool read_string(field one, text_view *text) {
    if (!has_type(one, json_is_string, "a string")) {
        return false;
    }
    *text = json_view(one.value);
    return true;
}

bool read_word(field one, const char *choices, text_view *word) {
    if (is_given(one) && json_is_string(one.value) &&
        !view_is_among(json_view(one.value), choices)) {
        return reject(one, "unsupported_value", "'%.*s' is not supported; expected one of: %s",
                      SHOW(json_view(one.value)), choices);
    }
    return read_string(one, word);
}

bool is_array_of(field one, size_t least, size_t most) {
    if (!has_type(one, json_is_array, "an array")) {
        return false;
    }

    size_t count = json_count(one.value);
    return (count >= least && count <= most) ||
           reject(one, "invalid_value", "expected %zu to %zu items, found %zu", least, most, count);
}

bool is_object_with(field one, const char *keys) {
    if (!has_type(one, json_is_object, "an object")) {
        return false;
    }

    for (size_t i = 0; keys && i < json_count(one.value); i++) {
        text_view key = json_key_at(one.value, i);
        if (!json_is_null(json_at(one.value, i)) && !view_is_among(key, keys)) {
            return reject(child_of(one, key, NULL), "unsupported_parameter",
                          "this parameter is not supported");
        }
    }
    return true;
}
