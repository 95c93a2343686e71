// The filters that take one string, number or other value.
#include <math.h>

#include "base/number.h"
#include "text/template/builtin.h"
#include "text/template/operators.h"
#include "text/template/print.h"

// Python's str, which leaves markup as it is.
static jinja_value stringified(jinja_state *state, jinja_value value) {
    return value.kind == JINJA_STRING ? value : jinja_string(trv_jinja_str(state, value));
}

static jinja_value call_method(jinja_state *state, const char *name, jinja_value subject,
                               jinja_value *arguments, size_t count) {
    return trv_jinja_string_method(state, name, stringified(state, subject),
                                   &(jinja_arguments){{arguments, count}});
}

static jinja_value or_default(jinja_value argument, jinja_value fallback) {
    return argument.kind == JINJA_ABSENT ? fallback : argument;
}

static jinja_value to_string(jinja_state *state, const jinja_call *call) {
    return stringified(state, call->subject);
}

static jinja_value trim(jinja_state *state, const jinja_call *call) {
    jinja_value characters = call->at[0];
    return call_method(state, "strip", call->subject, &characters, 1);
}

static jinja_value change_case(jinja_state *state, const jinja_call *call) {
    jinja_value string = stringified(state, call->subject);
    string.text = trv_jinja_change_case(state, string.text, call->variant);
    return string;
}

static jinja_value replace(jinja_state *state, const jinja_call *call) {
    jinja_value arguments[] = {stringified(state, call->at[0]), stringified(state, call->at[1]),
                               call->at[2]};
    jinja_value plain = jinja_string(trv_jinja_str(state, call->subject));
    return call_method(state, "replace", plain, arguments, 3);
}

static jinja_value center(jinja_state *state, const jinja_call *call) {
    jinja_value width = or_default(call->at[0], jinja_integer(80));
    return call_method(state, "center", call->subject, &width, 1);
}

// The variant is true to escape the text, and false to trust it.
static jinja_value to_markup(jinja_state *state, const jinja_call *call) {
    jinja_value string = stringified(state, call->subject);
    if (call->variant && !string.is_markup) {
        string.text = trv_jinja_escape_html(state, string.text);
    }
    string.is_markup = true;
    return string;
}

static jinja_value use_default(jinja_state *state, const jinja_call *call) {
    (void)state;
    bool missing = call->subject.kind == JINJA_UNDEFINED ||
                   (trv_jinja_is_true(call->at[1]) && !trv_jinja_is_true(call->subject));
    return missing ? or_default(call->at[0], jinja_string(jinja_literal(""))) : call->subject;
}

// An indentation given as a text or as a number of spaces.
static jinja_text indentation(jinja_state *state, jinja_value width) {
    if (width.kind == JINJA_STRING) {
        return width.text;
    }

    jinja_builder spaces = trv_jinja_builder(state);
    trv_jinja_write_repeated(&spaces, jinja_literal(" "), trv_jinja_integer_or(state, width, 4));
    return trv_jinja_built(&spaces);
}

static jinja_value indent(jinja_state *state, const jinja_call *call) {
    jinja_text prefix = indentation(state, call->at[0]);
    jinja_text ended =
        trv_jinja_concatenate(state, trv_jinja_text_of(state, call->subject), jinja_literal("\n"));
    jinja_list lines =
        trv_jinja_items(state, call_method(state, "splitlines", jinja_string(ended), NULL, 0));

    jinja_builder out = trv_jinja_builder(state);
    for (size_t i = 0; i < lines.count; i++) {
        jinja_text line = lines.items[i].text;
        trv_jinja_write_literal(&out, i > 0 ? "\n" : "");
        if (i == 0 ? trv_jinja_is_true(call->at[1])
                   : line.size > 0 || trv_jinja_is_true(call->at[2])) {
            trv_jinja_write(&out, prefix);
        }
        trv_jinja_write(&out, line);
    }
    return jinja_string(trv_jinja_built(&out));
}

static jinja_value truncate_text(jinja_state *state, const jinja_call *call) {
    jinja_text text = trv_jinja_text_of(state, call->subject);
    jinja_text end =
        trv_jinja_text_of(state, or_default(call->at[2], jinja_string(jinja_literal("..."))));
    int64_t length = trv_jinja_integer_or(state, call->at[0], 255);
    int64_t leeway = trv_jinja_integer_or(state, call->at[3], 5);
    int64_t end_length = trv_jinja_character_count(state, end);
    if (length < end_length || leeway < 0) {
        return JINJA_FAIL(state, "truncate's length is below its ending's, or its leeway below 0");
    }
    if ((int64_t)trv_jinja_character_count(state, text) - length <= leeway) {
        return call->subject;
    }

    text.size = trv_jinja_character_offset(state, text, length - end_length);
    if (!trv_jinja_is_true(call->at[1])) {
        size_t space = trv_jinja_find_last(state, text, jinja_literal(" "));
        text.size = TRV_MIN(space, text.size);
    }
    return jinja_string(trv_jinja_concatenate(state, text, end));
}

static jinja_value format(jinja_state *state, const jinja_call *call) {
    const jinja_arguments *given = call->arguments;
    jinja_value arguments = given->keywords.count > 0
                                ? trv_jinja_mapping(state, JINJA_DICT, given->keywords)
                                : trv_jinja_sequence(state, JINJA_TUPLE, given->positional);
    return trv_jinja_operate(state, JINJA_REMAINDER, stringified(state, call->subject), arguments);
}

static jinja_value to_json(jinja_state *state, const jinja_call *call) {
    jinja_json_style style = {
        .ascii = trv_jinja_is_true(call->at[0]),
        .indented = jinja_is_given(call->at[1]),
        .sort_keys = trv_jinja_is_true(call->at[3]),
        .item_separator = jinja_literal(", "),
        .key_separator = jinja_literal(": "),
    };
    if (style.indented) {
        style.indent = indentation(state, call->at[1]);
        style.item_separator = jinja_literal(",");
    }

    if (jinja_is_given(call->at[2])) {
        jinja_list separators = trv_jinja_items(state, call->at[2]);
        if (separators.count != 2) {
            return JINJA_FAIL(state, "expected 2 separators, found %zu", separators.count);
        }
        style.item_separator = trv_jinja_text_of(state, separators.items[0]);
        style.key_separator = trv_jinja_text_of(state, separators.items[1]);
    }
    return jinja_string(trv_jinja_json(state, call->subject, &style));
}

// The number that a value is or spells, or an absent value.
static jinja_value read_number(jinja_state *state, jinja_value value) {
    if (value.kind == JINJA_UNDEFINED) {
        return trv_jinja_expected(state, "a number", value);
    }
    if (value.kind != JINJA_STRING) {
        return jinja_is_number(value) ? value : (jinja_value){JINJA_ABSENT};
    }

    trv_string text = jinja_bytes(trv_jinja_strip(state, value.text, NULL, JINJA_BOTH));
    int64_t integer = 0;
    double real = 0;
    if (text.size == 0 || !trv_jinja_charge(state, text.size)) {
        return (jinja_value){JINJA_ABSENT};
    }
    if (trv_parse_i64(text, &integer) == text.size) {
        return jinja_integer(integer);
    }
    return trv_parse_f64(text, &real) == text.size ? jinja_real(real) : (jinja_value){JINJA_ABSENT};
}

static jinja_value to_integer(jinja_state *state, const jinja_call *call) {
    jinja_value number = read_number(state, call->subject);
    if (jinja_is_integer(number)) {
        return jinja_integer(number.integer);
    }
    if (number.kind != JINJA_REAL || !isfinite(number.real)) {
        return or_default(call->at[0], jinja_integer(0));
    }
    if (fabs(number.real) >= 0x1p63) {
        return JINJA_FAIL(state, "an integer does not fit in 64 bits");
    }
    return jinja_integer((int64_t)number.real);
}

static jinja_value to_real(jinja_state *state, const jinja_call *call) {
    jinja_value number = read_number(state, call->subject);
    return jinja_is_number(number) ? jinja_real(jinja_as_real(number))
                                   : or_default(call->at[0], jinja_real(0));
}

static jinja_value absolute(jinja_state *state, const jinja_call *call) {
    if (call->subject.kind == JINJA_REAL) {
        return jinja_real(fabs(call->subject.real));
    }

    bool negative = trv_jinja_compare(state, call->subject, jinja_integer(0)) < 0;
    return trv_jinja_operate(state, negative ? JINJA_SUBTRACT : JINJA_ADD, jinja_integer(0),
                             call->subject);
}

// Rounding the exact decimal expansion gives 2.67 for 2.675, as Python does.
static double round_to_nearest(double real, int places) {
    if (places < 0) {
        return nearbyint(real / pow(10, -places)) * pow(10, -places);
    }

    char digits[400];
    size_t size = trv_format(digits, sizeof digits, "%.*f", places, real);
    trv_parse_f64((trv_string){digits, size}, &real);
    return real;
}

static jinja_value round_number(jinja_state *state, const jinja_call *call) {
    if (!jinja_is_number(call->subject)) {
        return trv_jinja_expected(state, "a number", call->subject);
    }

    double real = jinja_as_real(call->subject);
    int64_t asked = trv_jinja_integer_or(state, call->at[0], 0);
    int places = (int)TRV_MAX(-18, TRV_MIN(asked, 60));
    trv_string method = jinja_bytes(
        trv_jinja_text_of(state, or_default(call->at[1], jinja_string(jinja_literal("common")))));

    if (trv_string_is(method, "ceil") || trv_string_is(method, "floor")) {
        double scale = pow(10, places);
        return jinja_real(((method.data[0] == 'c' ? ceil : floor)(real * scale) + 0.0) / scale);
    }
    if (!trv_string_is(method, "common")) {
        return JINJA_FAIL(state, "expected common, ceil or floor, found '%.*s'", TRV_SHOW(method));
    }

    trv_jinja_charge(state, JINJA_STEPS_PER_REAL);
    jinja_value rounded = jinja_real(round_to_nearest(real, places));
    return call->subject.kind == JINJA_REAL ? rounded : to_integer(state, &(jinja_call){rounded});
}

// Unlike `subject.name`, this never gives a dict's item.
static jinja_value attribute(jinja_state *state, const jinja_call *call) {
    trv_string name = jinja_bytes(trv_jinja_text_of(state, call->at[0]));
    if (call->subject.kind == JINJA_DICT && !trv_jinja_find_method(call->subject, name)) {
        return jinja_undefined(name);
    }
    return trv_jinja_attribute(state, call->subject, name);
}

const jinja_builtin trv_jinja_value_filters[] = {
    {"trim", trim, "chars?"},
    {"tojson", to_json, "ensure_ascii? indent? separators? sort_keys?"},
    {"string", to_string, ""},
    {"default", use_default, "default_value? boolean?"},
    {"d", use_default, "default_value? boolean?"},
    {"replace", replace, "old new count?"},
    {"lower", change_case, "", JINJA_LOWER},
    {"upper", change_case, "", JINJA_UPPER},
    {"capitalize", change_case, "", JINJA_CAPITALIZED},
    {"title", change_case, "", JINJA_TITLE_WORDS},
    {"safe", to_markup, "", false},
    {"escape", to_markup, "", true},
    {"e", to_markup, "", true},
    {"indent", indent, "width? first? blank?"},
    {"center", center, "width?"},
    {"truncate", truncate_text, "length? killwords? end? leeway?"},
    {"format", format, "*"},
    {"int", to_integer, "default?"},
    {"float", to_real, "default?"},
    {"abs", absolute, ""},
    {"round", round_number, "precision? method?"},
    {"attr", attribute, "name"},
    {NULL},
};
