// Python's str, repr and json.dumps. An escape keeps the mark of the character that it stands for.
#include "text/template/print.h"

#include <inttypes.h>
#include <math.h>
#include <utf8proc.h>

#include "base/number.h"

// The fewest digits that read back as the value, with an exponent outside of 1e-4 to 1e16.
static trv_number_text format_real(double real) {
    trv_number_text result;
    int decimals = -1;
    size_t size = 0;
    double read = NAN;
    while (read != real && decimals < 16) {
        size = trv_format(result.text, sizeof result.text, "%.*e", ++decimals, real);
        trv_parse_f64((trv_string){result.text, size}, &read);
    }

    int64_t exponent = 0;
    trv_parse_i64(trv_string_of(strchr(result.text, 'e') + 1), &exponent);
    if (exponent >= -4 && exponent < 16) {
        int places = (int)TRV_MAX(decimals - exponent, 1);
        trv_format(result.text, sizeof result.text, "%.*f", places, real);
    }
    return result;
}

static void write_number(jinja_builder *out, jinja_value number, const char *infinity,
                         const char *not_a_number) {
    if (number.kind == JINJA_INTEGER) {
        trv_number_text digits;
        trv_format(digits.text, sizeof digits.text, "%" PRId64, number.integer);
        trv_jinja_write_literal(out, digits.text);
    } else if (number.digits.size > 0) {
        trv_jinja_write(out, jinja_plain(number.digits));
    } else if (isnan(number.real)) {
        trv_jinja_write_literal(out, not_a_number);
    } else if (isinf(number.real)) {
        trv_jinja_write_literal(out, number.real < 0 ? "-" : "");
        trv_jinja_write_literal(out, infinity);
    } else if (trv_jinja_charge(out->state, JINJA_STEPS_PER_REAL)) {
        trv_number_text digits = format_real(number.real);
        trv_jinja_write_literal(out, digits.text);
    }
}

// Each gives the escape for a character, or an empty text if it stands for itself.
typedef trv_number_text escaper(int32_t character);

static trv_number_text short_escape(int32_t character, const char *from, const char *to) {
    const char *found = character > 0 && character < 0x80 ? strchr(from, character) : NULL;
    return found ? (trv_number_text){{'\\', to[found - from]}} : (trv_number_text){""};
}

static bool is_printable(int32_t character) {
    utf8proc_category_t category = utf8proc_category(character);
    return character == ' ' ||
           (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static trv_number_text escape_python(int32_t character) {
    trv_number_text escape = short_escape(character, "\\\n\r\t", "\\nrt");
    if (!escape.text[0] && !is_printable(character)) {
        const char *format = character < 0x100     ? "\\x%02x"
                             : character < 0x10000 ? "\\u%04x"
                                                   : "\\U%08x";
        trv_format(escape.text, sizeof escape.text, format, character);
    }
    return escape;
}

static trv_number_text escape_json(int32_t character) {
    trv_number_text escape = short_escape(character, "\\\n\r\t\b\f", "\\nrtbf");
    if (!escape.text[0] && character < ' ') {
        trv_format(escape.text, sizeof escape.text, "\\u%04x", character);
    }
    return escape;
}

static trv_number_text escape_json_ascii(int32_t character) {
    trv_number_text escape = escape_json(character);
    if (character >= 0x10000) {
        trv_format(escape.text, sizeof escape.text, "\\u%04x\\u%04x",
                   0xD800 + ((character - 0x10000) >> 10), 0xDC00 + (character & 0x3FF));
    } else if (character > '~') {
        trv_format(escape.text, sizeof escape.text, "\\u%04x", character);
    }
    return escape;
}

static void write_quoted(jinja_builder *out, jinja_text text, const char *quote, escaper *escape) {
    if (!trv_jinja_charge_scan(out->state, text)) {
        return;
    }
    trv_jinja_write_literal(out, quote);

    size_t written = 0;
    for (size_t end = 0; end < text.size;) {
        size_t start = end;
        int32_t character = trv_jinja_next_character(text, &end);
        trv_number_text escaped =
            character == *quote ? short_escape(character, quote, quote) : escape(character);
        if (escaped.text[0]) {
            trv_jinja_write(out, jinja_part(text, written, start));
            trv_jinja_write_marked(out, trv_string_of(escaped.text), jinja_is_marked(text, start));
            written = end;
        }
    }

    trv_jinja_write(out, jinja_part(text, written, text.size));
    trv_jinja_write_literal(out, quote);
}

static void write_repr(jinja_builder *out, jinja_value value);

static void write_string_repr(jinja_builder *out, jinja_value string) {
    jinja_text text = string.text;
    bool use_double = memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size);

    trv_jinja_write_literal(out, string.is_markup ? "Markup(" : "");
    write_quoted(out, text, use_double ? "\"" : "'", escape_python);
    trv_jinja_write_literal(out, string.is_markup ? ")" : "");
}

static void write_list_repr(jinja_builder *out, const jinja_list *list, bool is_tuple) {
    trv_jinja_write_literal(out, is_tuple ? "(" : "[");
    for (size_t i = 0; i < list->count && !out->state->status; i++) {
        trv_jinja_write_literal(out, i > 0 ? ", " : "");
        write_repr(out, list->items[i]);
    }
    trv_jinja_write_literal(out, !is_tuple ? "]" : list->count == 1 ? ",)" : ")");
}

static void write_dict_repr(jinja_builder *out, const jinja_dict *dict, bool is_namespace) {
    trv_jinja_write_literal(out, is_namespace ? "<Namespace {" : "{");
    for (size_t i = 0; i < dict->count && !out->state->status; i++) {
        trv_jinja_write_literal(out, i > 0 ? ", " : "");
        write_repr(out, dict->items[i].key);
        trv_jinja_write_literal(out, ": ");
        write_repr(out, dict->items[i].value);
    }
    trv_jinja_write_literal(out, is_namespace ? "}>" : "}");
}

static void write_repr(jinja_builder *out, jinja_value value) {
    if (!trv_jinja_enter(out->state)) {
        return;
    }

    if (value.kind == JINJA_UNDEFINED || value.kind == JINJA_NONE) {
        trv_jinja_write_literal(out, value.kind == JINJA_NONE ? "None" : "Undefined");
    } else if (value.kind == JINJA_BOOLEAN) {
        trv_jinja_write_literal(out, value.integer ? "True" : "False");
    } else if (jinja_is_number(value)) {
        write_number(out, value, "inf", "nan");
    } else if (value.kind == JINJA_STRING) {
        write_string_repr(out, value);
    } else if (jinja_has_list(value)) {
        write_list_repr(out, value.list, value.kind == JINJA_TUPLE);
    } else if (value.kind == JINJA_DICT || value.kind == JINJA_NAMESPACE) {
        write_dict_repr(out, value.dict, value.kind == JINJA_NAMESPACE);
    } else {
        trv_jinja_write_literal(out, "<");
        trv_jinja_write_literal(out, trv_jinja_type_name(value));
        trv_jinja_write_literal(out, ">");
    }
    trv_jinja_leave(out->state);
}

jinja_text trv_jinja_repr(jinja_state *state, jinja_value value) {
    jinja_builder out = trv_jinja_builder(state);
    write_repr(&out, value);
    return trv_jinja_built(&out);
}

jinja_text trv_jinja_str(jinja_state *state, jinja_value value) {
    if (value.kind == JINJA_STRING) {
        return value.text;
    }
    return value.kind <= JINJA_UNDEFINED ? jinja_literal("") : trv_jinja_repr(state, value);
}

typedef struct json_printer {
    jinja_builder out;
    const jinja_json_style *style;
    int64_t level;
} json_printer;

static void write_json(json_printer *printer, jinja_value value);

static void start_line(json_printer *printer) {
    if (printer->style->indented) {
        trv_jinja_write_literal(&printer->out, "\n");
        trv_jinja_write_repeated(&printer->out, printer->style->indent, printer->level);
    }
}

static void start_item(json_printer *printer, size_t index) {
    if (index == 0) {
        printer->level++;
    } else {
        trv_jinja_write(&printer->out, printer->style->item_separator);
    }
    start_line(printer);
}

static void close_container(json_printer *printer, size_t count, const char *bracket) {
    if (count > 0) {
        printer->level--;
        start_line(printer);
    }
    trv_jinja_write_literal(&printer->out, bracket);
}

static void write_json_array(json_printer *printer, const jinja_list *list) {
    trv_jinja_write_literal(&printer->out, "[");
    for (size_t i = 0; i < list->count && !printer->out.state->status; i++) {
        start_item(printer, i);
        write_json(printer, list->items[i]);
    }
    close_container(printer, list->count, "]");
}

static void write_json_key(json_printer *printer, jinja_value key) {
    if (key.kind < JINJA_NONE || key.kind > JINJA_STRING) {
        trv_jinja_expected(printer->out.state, "a string or a number as a JSON key", key);
    }

    const char *quote = key.kind == JINJA_STRING ? "" : "\"";
    trv_jinja_write_literal(&printer->out, quote);
    write_json(printer, key);
    trv_jinja_write_literal(&printer->out, quote);
    trv_jinja_write(&printer->out, printer->style->key_separator);
}

static void write_json_object(json_printer *printer, const jinja_dict *dict) {
    jinja_state *state = printer->out.state;
    jinja_dict sorted = {0};
    if (printer->style->sort_keys) {
        for (size_t i = 0; i < dict->count; i++) {
            JINJA_PUSH(state, &sorted, dict->items[i]);
        }
        trv_jinja_sort(state, &sorted, false);
        dict = &sorted;
    }

    trv_jinja_write_literal(&printer->out, "{");
    for (size_t i = 0; i < dict->count && !state->status; i++) {
        start_item(printer, i);
        write_json_key(printer, dict->items[i].key);
        write_json(printer, dict->items[i].value);
    }
    close_container(printer, dict->count, "}");
}

static void write_json(json_printer *printer, jinja_value value) {
    jinja_builder *out = &printer->out;
    if (!trv_jinja_enter(out->state)) {
        return;
    }

    if (value.kind == JINJA_NONE) {
        trv_jinja_write_literal(out, "null");
    } else if (value.kind == JINJA_BOOLEAN) {
        trv_jinja_write_literal(out, value.integer ? "true" : "false");
    } else if (jinja_is_number(value)) {
        write_number(out, value, "Infinity", "NaN");
    } else if (value.kind == JINJA_STRING) {
        write_quoted(out, value.text, "\"",
                     printer->style->ascii ? escape_json_ascii : escape_json);
    } else if (value.kind == JINJA_LIST || value.kind == JINJA_TUPLE) {
        write_json_array(printer, value.list);
    } else if (value.kind == JINJA_DICT) {
        write_json_object(printer, value.dict);
    } else {
        trv_jinja_expected(out->state, "a value that JSON can hold", value);
    }
    trv_jinja_leave(out->state);
}

jinja_text trv_jinja_json(jinja_state *state, jinja_value value, const jinja_json_style *style) {
    json_printer printer = {trv_jinja_builder(state), style};
    write_json(&printer, value);
    return trv_jinja_built(&printer.out);
}
