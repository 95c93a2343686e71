// Binary operators with Python's rules, except that an integer has 64 bits and overflow is an
// error.
#include "text/template/operators.h"

#include <math.h>

#include "text/template/print.h"

static jinja_value real_arithmetic(jinja_operator operation, double a, double b) {
    switch (operation) {
    case JINJA_ADD:
        return jinja_real(a + b);
    case JINJA_SUBTRACT:
        return jinja_real(a - b);
    case JINJA_MULTIPLY:
        return jinja_real(a * b);
    case JINJA_DIVIDE:
        return jinja_real(a / b);
    case JINJA_POWER:
        return jinja_real(pow(a, b));
    default:
        break;
    }

    // A remainder takes the divisor's sign.
    double remainder = fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
    }
    return jinja_real(operation == JINJA_REMAINDER ? copysign(remainder, b)
                                                   : round((a - remainder) / b));
}

static bool checked_power(int64_t base, int64_t exponent, int64_t *out) {
    *out = 1;
    for (; exponent > 0; exponent /= 2) {
        if ((exponent % 2 && !TRV_CHECKED_MULTIPLY(*out, base, out)) ||
            (exponent > 1 && !TRV_CHECKED_MULTIPLY(base, base, &base))) {
            return false;
        }
    }
    return true;
}

static bool checked_floor_division(jinja_operator operation, int64_t a, int64_t b, int64_t *out) {
    if (b == -1) {
        return TRV_CHECKED_MULTIPLY(a, operation == JINJA_REMAINDER ? 0 : -1, out);
    }

    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *out = operation == JINJA_REMAINDER ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return true;
}

static bool checked_arithmetic(jinja_operator operation, int64_t a, int64_t b, int64_t *out) {
    switch (operation) {
    case JINJA_ADD:
        return TRV_CHECKED_ADD(a, b, out);
    case JINJA_SUBTRACT:
        return !__builtin_sub_overflow(a, b, out);
    case JINJA_MULTIPLY:
        return TRV_CHECKED_MULTIPLY(a, b, out);
    case JINJA_POWER:
        return checked_power(a, b, out);
    default:
        return checked_floor_division(operation, a, b, out);
    }
}

static jinja_value arithmetic(jinja_state *state, jinja_operator operation, jinja_value a,
                              jinja_value b) {
    if (!jinja_is_number(a) || !jinja_is_number(b)) {
        return trv_jinja_expected(state, "a number", jinja_is_number(a) ? b : a);
    }
    if (operation >= JINJA_DIVIDE && operation <= JINJA_REMAINDER && jinja_as_real(b) == 0) {
        return JINJA_FAIL(state, "division by zero");
    }

    if (a.kind == JINJA_REAL || b.kind == JINJA_REAL || operation == JINJA_DIVIDE ||
        (operation == JINJA_POWER && b.integer < 0)) {
        return real_arithmetic(operation, jinja_as_real(a), jinja_as_real(b));
    }

    int64_t result = 0;
    if (!checked_arithmetic(operation, a.integer, b.integer, &result)) {
        return JINJA_FAIL(state, "an integer does not fit in 64 bits");
    }
    return jinja_integer(result);
}

static void append_items(jinja_state *state, jinja_list *to, const jinja_list *from) {
    for (size_t i = 0; i < from->count && trv_jinja_charge(state, 1); i++) {
        JINJA_PUSH(state, to, from->items[i]);
    }
}

static jinja_value add_strings(jinja_state *state, jinja_value a, jinja_value b) {
    if (a.is_markup != b.is_markup) {
        jinja_text *plain = a.is_markup ? &b.text : &a.text;
        *plain = trv_jinja_escape_html(state, *plain);
    }

    jinja_value sum = jinja_string(trv_jinja_concatenate(state, a.text, b.text));
    sum.is_markup = a.is_markup || b.is_markup;
    return sum;
}

static bool is_repeatable(jinja_value value) {
    return value.kind == JINJA_STRING || value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static jinja_value add(jinja_state *state, jinja_value a, jinja_value b) {
    if (!is_repeatable(a) && !is_repeatable(b)) {
        return arithmetic(state, JINJA_ADD, a, b);
    }
    if (a.kind != b.kind) {
        bool blame_right = is_repeatable(a);
        return trv_jinja_expected(state, trv_jinja_type_name(blame_right ? a : b),
                                  blame_right ? b : a);
    }
    if (a.kind == JINJA_STRING) {
        return add_strings(state, a, b);
    }

    jinja_list items = {0};
    trv_jinja_check(
        state, TRV_ARRAY_RESERVE(&state->arena.allocator, &items, a.list->count + b.list->count));
    append_items(state, &items, a.list);
    append_items(state, &items, b.list);
    return trv_jinja_sequence(state, a.kind, items);
}

static jinja_value repeat(jinja_state *state, jinja_value sequence, int64_t count) {
    if (sequence.kind == JINJA_STRING) {
        jinja_builder out = trv_jinja_builder(state);
        trv_jinja_write_repeated(&out, sequence.text, count);
        sequence.text = trv_jinja_built(&out);
        return sequence;
    }

    jinja_list items = {0};
    for (int64_t i = 0; i < count && sequence.list->count > 0 && !state->status; i++) {
        append_items(state, &items, sequence.list);
    }
    return trv_jinja_sequence(state, sequence.kind, items);
}

static jinja_value multiply(jinja_state *state, jinja_value a, jinja_value b) {
    if (is_repeatable(a) && jinja_is_integer(b)) {
        return repeat(state, a, b.integer);
    }
    if (is_repeatable(b) && jinja_is_integer(a)) {
        return repeat(state, b, a.integer);
    }
    return arithmetic(state, JINJA_MULTIPLY, a, b);
}

static bool contains(jinja_state *state, jinja_value container, jinja_value item) {
    if (container.kind == JINJA_STRING) {
        return trv_jinja_find(state, container.text, trv_jinja_text_of(state, item), 0) != SIZE_MAX;
    }
    if (container.kind == JINJA_DICT) {
        return trv_jinja_lookup(state, container.dict, item) != NULL;
    }

    jinja_list items = trv_jinja_items(state, container);
    for (size_t i = 0; i < items.count; i++) {
        if (trv_jinja_equal(state, items.items[i], item)) {
            return true;
        }
    }
    return false;
}

static bool holds(jinja_state *state, jinja_operator comparison, jinja_value a, jinja_value b) {
    switch (comparison) {
    case JINJA_EQUAL:
        return trv_jinja_equal(state, a, b);
    case JINJA_NOT_EQUAL:
        return !trv_jinja_equal(state, a, b);
    case JINJA_LESS:
        return trv_jinja_compare(state, a, b) < 0;
    case JINJA_LESS_EQUAL:
        return trv_jinja_compare(state, a, b) <= 0;
    case JINJA_GREATER:
        return trv_jinja_compare(state, a, b) > 0;
    case JINJA_GREATER_EQUAL:
        return trv_jinja_compare(state, a, b) >= 0;
    default:
        return contains(state, b, a) == (comparison == JINJA_IN);
    }
}

jinja_value trv_jinja_operate(jinja_state *state, jinja_operator operation, jinja_value left,
                              jinja_value right) {
    if (operation >= JINJA_EQUAL) {
        return jinja_boolean(holds(state, operation, left, right));
    }
    if (operation == JINJA_CONCATENATE) {
        jinja_text start = trv_jinja_str(state, left);
        return jinja_string(trv_jinja_concatenate(state, start, trv_jinja_str(state, right)));
    }
    if (operation == JINJA_ADD) {
        return add(state, left, right);
    }
    if (operation == JINJA_MULTIPLY) {
        return multiply(state, left, right);
    }
    if (operation == JINJA_REMAINDER && left.kind == JINJA_STRING) {
        return jinja_string(trv_jinja_format_percent(state, left.text, right));
    }
    return arithmetic(state, operation, left, right);
}
