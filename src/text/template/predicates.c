// Jinja's tests: what may follow `is`.
#include "text/template/builtin.h"
#include "text/template/operators.h"
#include "text/template/print.h"

// Sets of kinds. Jinja's undefined value passes for an empty sequence, and for a function.
#define KIND(name) (1 << JINJA_##name)
enum {
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL),
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(BUILTIN),
};

static jinja_value has_kind(jinja_state *state, const jinja_call *call) {
    (void)state;
    return jinja_boolean(call->variant & (1 << call->subject.kind));
}

static jinja_value is_constant(jinja_state *state, const jinja_call *call) {
    (void)state;
    return jinja_boolean(call->subject.kind == JINJA_BOOLEAN &&
                         call->subject.integer == call->variant);
}

static jinja_value is_markup(jinja_state *state, const jinja_call *call) {
    (void)state;
    return jinja_boolean(call->subject.is_markup);
}

static jinja_value compares(jinja_state *state, const jinja_call *call) {
    return trv_jinja_operate(state, call->variant, call->subject, call->at[0]);
}

static jinja_value is_same(jinja_state *state, const jinja_call *call) {
    jinja_value a = call->subject;
    jinja_value b = call->at[0];
    if (a.kind != b.kind || a.kind == JINJA_UNDEFINED) {
        return jinja_boolean(false);
    }
    if (jinja_has_list(a)) {
        return jinja_boolean(a.list == b.list);
    }
    return jinja_boolean(a.kind == JINJA_DICT ? a.dict == b.dict : trv_jinja_equal(state, a, b));
}

// The variant is the remainder, and the divisor is 2 unless it is given.
static jinja_value leaves_remainder(jinja_state *state, const jinja_call *call) {
    jinja_value divisor = call->at[0].kind == JINJA_ABSENT ? jinja_integer(2) : call->at[0];
    jinja_value remainder = trv_jinja_operate(state, JINJA_REMAINDER, call->subject, divisor);
    return jinja_boolean(trv_jinja_equal(state, remainder, jinja_integer(call->variant)));
}

static jinja_value is_in_case(jinja_state *state, const jinja_call *call) {
    const char *method = call->variant == JINJA_LOWER ? "islower" : "isupper";
    jinja_value string = jinja_string(trv_jinja_str(state, call->subject));
    return trv_jinja_string_method(state, method, string, call->arguments);
}

static jinja_value names_filter(jinja_state *state, const jinja_call *call) {
    trv_string name = jinja_bytes(trv_jinja_str(state, call->subject));
    return jinja_boolean(trv_jinja_find_builtin(trv_jinja_value_filters, name) ||
                         trv_jinja_find_builtin(trv_jinja_sequence_filters, name));
}

static jinja_value names_test(jinja_state *state, const jinja_call *call) {
    trv_string name = jinja_bytes(trv_jinja_str(state, call->subject));
    return jinja_boolean(trv_jinja_find_builtin(trv_jinja_predicates, name));
}

const jinja_builtin trv_jinja_predicates[] = {
    {"defined", has_kind, "", ~KIND(UNDEFINED)},
    {"undefined", has_kind, "", KIND(UNDEFINED)},
    {"string", has_kind, "", KIND(STRING)},
    {"none", has_kind, "", KIND(NONE)},
    {"mapping", has_kind, "", KIND(DICT)},
    {"iterable", has_kind, "", ITERABLES},
    {"sequence", has_kind, "", SEQUENCES},
    {"boolean", has_kind, "", KIND(BOOLEAN)},
    {"integer", has_kind, "", KIND(INTEGER)},
    {"float", has_kind, "", KIND(REAL)},
    {"number", has_kind, "", NUMBERS},
    {"callable", has_kind, "", CALLABLES},
    {"true", is_constant, "", true},
    {"false", is_constant, "", false},
    {"escaped", is_markup, ""},
    {"sameas", is_same, "other"},
    {"in", compares, "seq", JINJA_IN},
    {"equalto", compares, "other", JINJA_EQUAL},
    {"eq", compares, "other", JINJA_EQUAL},
    {"==", compares, "other", JINJA_EQUAL},
    {"ne", compares, "other", JINJA_NOT_EQUAL},
    {"!=", compares, "other", JINJA_NOT_EQUAL},
    {"lessthan", compares, "other", JINJA_LESS},
    {"lt", compares, "other", JINJA_LESS},
    {"<", compares, "other", JINJA_LESS},
    {"le", compares, "other", JINJA_LESS_EQUAL},
    {"<=", compares, "other", JINJA_LESS_EQUAL},
    {"greaterthan", compares, "other", JINJA_GREATER},
    {"gt", compares, "other", JINJA_GREATER},
    {">", compares, "other", JINJA_GREATER},
    {"ge", compares, "other", JINJA_GREATER_EQUAL},
    {">=", compares, "other", JINJA_GREATER_EQUAL},
    {"even", leaves_remainder, "", 0},
    {"odd", leaves_remainder, "", 1},
    {"divisibleby", leaves_remainder, "num", 0},
    {"lower", is_in_case, "", JINJA_LOWER},
    {"upper", is_in_case, "", JINJA_UPPER},
    {"filter", names_filter, ""},
    {"test", names_test, ""},
    {NULL},
};
