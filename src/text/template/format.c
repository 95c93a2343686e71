// Python's two formatting languages, `%` and str.format, over one description of a field.
#include <inttypes.h>
#include <math.h>

#include "base/number.h"
#include "text/template/print.h"

typedef struct field {
    jinja_text fill; // One character, or none for a space.
    char align;      // '<', '>', '^', '=' for padding after the sign, or 0 for the type's default.
    char sign;       // What leads a positive number: '+', ' ' or 0.
    char type;
    int64_t width;
    int64_t precision; // -1 if there is none.
} field;

typedef struct reader {
    jinja_text text;
    size_t offset;
} reader;

// Consumes and gives the next byte if it is one of `set`, or gives 0.
static char take(reader *in, const char *set) {
    if (in->offset == in->text.size || !in->text.data[in->offset] ||
        !strchr(set, in->text.data[in->offset])) {
        return 0;
    }
    return in->text.data[in->offset++];
}

static jinja_text take_until(reader *in, const char *set) {
    size_t start = in->offset;
    while (in->offset < in->text.size && !take(&(reader){in->text, in->offset}, set)) {
        in->offset++;
    }
    return jinja_part(in->text, start, in->offset);
}

static int64_t take_number(reader *in) {
    int64_t number = 0;
    for (char digit = 0; (digit = take(in, "0123456789"));) {
        number = TRV_MIN(number * 10 + (digit - '0'), INT32_MAX);
    }
    return number;
}

static void take_sizes(reader *in, field *spec) {
    spec->width = take_number(in);
    spec->precision = take(in, ".") ? take_number(in) : -1;
}

static jinja_text format_number(jinja_state *state, jinja_value number, const field *spec) {
    trv_writer digits = {&state->arena.allocator};
    trv_jinja_charge(state, JINJA_STEPS_PER_REAL);
    if (strchr("eEfFgG", spec->type) && spec->precision <= 100) {
        char format[] = {'%', '.', '*', spec->type, 0};
        trv_write_format(&digits, format, spec->precision < 0 ? 6 : (int)spec->precision,
                         jinja_as_real(number));
    } else if (strchr("di", spec->type) && number.kind == JINJA_REAL) {
        trv_write_format(&digits, "%.0f", trunc(number.real) + 0.0);
    } else if (strchr("dixXo", spec->type) && jinja_is_integer(number)) {
        char format[] = {'%', 's', '%', 'j', strchr("di", spec->type) ? 'u' : spec->type, 0};
        uintmax_t size =
            number.integer < 0 ? -(uintmax_t)number.integer : (uintmax_t)number.integer;
        trv_write_format(&digits, format, number.integer < 0 ? "-" : "", size);
    } else {
        trv_jinja_error(state, TRV_INVALID_DATA, "cannot format %s as '%c' with that precision",
                        trv_jinja_type_name(number), spec->type);
    }

    trv_jinja_check(state, trv_writer_status(&digits));
    return jinja_plain(trv_writer_string(&digits));
}

static void write_padded(jinja_builder *out, jinja_text text, bool is_number, const field *spec) {
    jinja_text sign = jinja_literal("");
    if (is_number && text.size > 0 && text.data[0] == '-') {
        sign = jinja_part(text, 0, 1);
        text = jinja_part(text, 1, text.size);
    } else if (is_number && spec->sign) {
        sign = (jinja_text){&spec->sign, NULL, 1};
    }

    int align = spec->align ? spec->align : is_number ? '>' : '<';
    int64_t padding =
        spec->width - (int64_t)(sign.size + trv_jinja_character_count(out->state, text));
    int64_t before = align == '>' ? padding : align == '^' ? padding / 2 : 0;
    int64_t inside = align == '=' ? padding : 0;
    jinja_text fill = spec->fill.size > 0 ? spec->fill : jinja_literal(" ");

    trv_jinja_write_repeated(out, fill, before);
    trv_jinja_write(out, sign);
    trv_jinja_write_repeated(out, fill, inside);
    trv_jinja_write(out, text);
    trv_jinja_write_repeated(out, fill, padding - before - inside);
}

static void write_field(jinja_builder *out, jinja_value value, field spec) {
    jinja_state *state = out->state;
    if (!spec.type && value.kind == JINJA_REAL && spec.precision >= 0) {
        spec.type = 'g';
    }

    if (!spec.type || spec.type == 's' || spec.type == 'r') {
        jinja_text text = (spec.type == 'r' ? trv_jinja_repr : trv_jinja_str)(state, value);
        if (spec.precision >= 0) {
            text.size = trv_jinja_character_offset(state, text, spec.precision);
        }
        write_padded(out, text, !spec.type && jinja_is_number(value), &spec);
    } else if (jinja_is_number(value)) {
        write_padded(out, format_number(state, value, &spec), true, &spec);
    } else {
        trv_jinja_expected(state, "a number to format", value);
    }
}

static jinja_value named_argument(jinja_state *state, const jinja_dict *dict, jinja_text name) {
    const jinja_value *value = dict ? trv_jinja_lookup(state, dict, jinja_string(name)) : NULL;
    return value ? *value : JINJA_FAIL(state, "the format has no argument %.*s", TRV_SHOW(name));
}

static jinja_value numbered_argument(jinja_state *state, const jinja_list *list, size_t index) {
    if (index >= list->count) {
        return JINJA_FAIL(state, "the format needs more than %zu arguments", list->count);
    }
    return list->items[index];
}

static field take_percent_field(jinja_state *state, reader *in) {
    field spec = {.align = '>'};
    bool zeros = false;
    for (char flag = 0; (flag = take(in, "-+ 0"));) {
        if (flag == '-') {
            spec.align = '<';
        } else if (flag == '0') {
            zeros = true;
        } else if (spec.sign != '+') {
            spec.sign = flag;
        }
    }

    take_sizes(in, &spec);
    spec.type = take(in, "srdixXoeEfFgG");
    if (!spec.type) {
        trv_jinja_error(state, TRV_INVALID_DATA, "unsupported field in the format '%.*s'",
                        TRV_SHOW(in->text));
    } else if (zeros && spec.align == '>' && !strchr("sr", spec.type)) {
        spec.fill = jinja_literal("0");
        spec.align = '=';
    }
    return spec;
}

jinja_text trv_jinja_format_percent(jinja_state *state, jinja_text pattern, jinja_value arguments) {
    jinja_list list = arguments.kind == JINJA_TUPLE ? *arguments.list : (jinja_list){&arguments, 1};
    const jinja_dict *dict = arguments.kind == JINJA_DICT ? arguments.dict : NULL;
    jinja_builder out = trv_jinja_builder(state);
    reader in = {pattern};
    size_t used = 0;

    trv_jinja_charge_scan(state, pattern);
    while (in.offset < pattern.size && trv_jinja_charge(state, 1)) {
        if (!take(&in, "%")) {
            trv_jinja_write(&out, take_until(&in, "%"));
        } else if (take(&in, "%")) {
            trv_jinja_write(&out, jinja_part(pattern, in.offset - 1, in.offset));
        } else {
            jinja_value value = take(&in, "(") ? named_argument(state, dict, take_until(&in, ")"))
                                               : numbered_argument(state, &list, used++);
            take(&in, ")");
            write_field(&out, value, take_percent_field(state, &in));
        }
    }

    if (used < list.count && !dict) {
        trv_jinja_error(state, TRV_INVALID_DATA, "the format takes %zu arguments, found %zu", used,
                        list.count);
    }
    return trv_jinja_built(&out);
}

static field take_brace_field(reader *in) {
    field spec = {.precision = -1};
    if (!take(in, ":")) {
        return spec;
    }

    size_t end = in->offset;
    if (trv_jinja_next_character(in->text, &end) != '}' && take(&(reader){in->text, end}, "<>^=")) {
        spec.fill = jinja_part(in->text, in->offset, end);
        in->offset = end;
    }
    spec.align = take(in, "<>^=");
    spec.sign = take(in, "+ ");
    if (take(in, "0") && spec.fill.size == 0) {
        spec.fill = jinja_literal("0");
        spec.align = spec.align ? spec.align : '=';
    }

    take_sizes(in, &spec);
    spec.type = take(in, "sdxXoeEfFgG");
    return spec;
}

static jinja_value take_brace_argument(jinja_state *state, reader *in, const jinja_list *positional,
                                       const jinja_dict *keywords, size_t *used) {
    jinja_text name = take_until(in, "!:}");
    uint64_t index = name.size == 0 ? (*used)++ : 0;
    jinja_value value = name.size == 0 || trv_parse_u64(jinja_bytes(name), &index) == name.size
                            ? numbered_argument(state, positional, index)
                            : named_argument(state, keywords, name);

    if (take(in, "!")) {
        return jinja_string((take(in, "rs") == 'r' ? trv_jinja_repr : trv_jinja_str)(state, value));
    }
    return value;
}

jinja_text trv_jinja_format_braces(jinja_state *state, jinja_text pattern,
                                   const jinja_list *positional, const jinja_dict *keywords) {
    jinja_builder out = trv_jinja_builder(state);
    reader in = {pattern};
    size_t used = 0;

    trv_jinja_charge_scan(state, pattern);
    while (in.offset < pattern.size && trv_jinja_charge(state, 1)) {
        char brace[] = {take(&in, "{}"), 0};
        bool closed = true;
        if (!brace[0]) {
            trv_jinja_write(&out, take_until(&in, "{}"));
        } else if (take(&in, brace)) {
            trv_jinja_write(&out, jinja_part(pattern, in.offset - 1, in.offset));
        } else if (brace[0] == '{') {
            jinja_value value = take_brace_argument(state, &in, positional, keywords, &used);
            write_field(&out, value, take_brace_field(&in));
            closed = take(&in, "}");
        } else {
            closed = false;
        }

        if (!closed) {
            trv_jinja_error(state, TRV_INVALID_DATA, "unsupported field in the format '%.*s'",
                            TRV_SHOW(pattern));
        }
    }
    return trv_jinja_built(&out);
}
