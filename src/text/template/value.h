// The values of a template, which behave as their Python counterparts do in Jinja's sandbox.
//
// A value is passed by copy, and what it points to lives in the arena. Only namespaces, loops and
// generators ever change.
#ifndef TRV_TEXT_TEMPLATE_VALUE_H
#define TRV_TEXT_TEMPLATE_VALUE_H

#include "text/template/text.h"

typedef enum jinja_kind {
    JINJA_ABSENT, // An argument that was not given. Never the value of an expression.
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_REAL,
    JINJA_STRING,

    // These five hold a list.
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW,      // A dict's keys, values or items: it has a length, and cannot be indexed.
    JINJA_GENERATOR, // Always true, has no length, and is empty once it has been read.

    // These two hold a dict.
    JINJA_DICT,
    JINJA_NAMESPACE,

    JINJA_LOOP,
    JINJA_MACRO,
    JINJA_BUILTIN,
} jinja_kind;

typedef struct jinja_value jinja_value;
typedef struct jinja_entry jinja_entry;
typedef TRV_ARRAY(jinja_value) jinja_list;
typedef TRV_ARRAY(jinja_entry) jinja_dict; // In the order of insertion.

struct jinja_value {
    jinja_kind kind;
    bool is_markup; // A string from `safe` or `escape`: what is added to it gets escaped.
    union {
        int64_t integer; // A boolean too.
        struct {
            double real;
            trv_string digits; // Of an integer in the input that is too large for 64 bits.
        };
        jinja_text text; // For an undefined value, the name that was looked for.
        jinja_list *list;
        jinja_dict *dict;
        struct jinja_loop *loop;
        struct {
            const struct jinja_node *macro;
            struct jinja_scope *closure;
        };
        struct {
            const struct jinja_builtin *builtin;
            const jinja_value *receiver; // NULL for a global function.
        };
    };
};

struct jinja_entry {
    jinja_value key;
    jinja_value value;
};

typedef struct jinja_loop {
    const struct jinja_node *statement;
    struct jinja_scope *outer;
    jinja_list items;
    size_t index;
    size_t depth;
    jinja_value last_changed;
} jinja_loop;

static inline jinja_value jinja_undefined(trv_string name) {
    return (jinja_value){JINJA_UNDEFINED, .text = jinja_plain(name)};
}

static inline jinja_value jinja_nothing(void) {
    return jinja_undefined(trv_string_of("the value"));
}

static inline jinja_value jinja_none(void) {
    return (jinja_value){JINJA_NONE};
}

static inline jinja_value jinja_boolean(bool truth) {
    return (jinja_value){JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value jinja_integer(int64_t integer) {
    return (jinja_value){JINJA_INTEGER, .integer = integer};
}

static inline jinja_value jinja_real(double real) {
    return (jinja_value){JINJA_REAL, .real = real};
}

static inline jinja_value jinja_string(jinja_text text) {
    return (jinja_value){JINJA_STRING, .text = text};
}

static inline jinja_value jinja_name(trv_string name) {
    return jinja_string(jinja_plain(name));
}

static inline bool jinja_is_integer(jinja_value value) {
    return value.kind == JINJA_INTEGER || value.kind == JINJA_BOOLEAN;
}

static inline bool jinja_is_number(jinja_value value) {
    return jinja_is_integer(value) || value.kind == JINJA_REAL;
}

static inline double jinja_as_real(jinja_value number) {
    return number.kind == JINJA_REAL ? number.real : (double)number.integer;
}

static inline bool jinja_has_list(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_GENERATOR;
}

static inline bool jinja_is_indexed(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_RANGE;
}

// An optional argument that was given as something other than none.
static inline bool jinja_is_given(jinja_value value) {
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}

// Records a fault of the template, and gives a value to return.
#define JINJA_FAIL(state, ...) \
    (trv_jinja_error(state, TRV_INVALID_DATA, __VA_ARGS__), jinja_nothing())

// Fails with "expected WANTED, found ...", or with the name of an undefined value.
jinja_value trv_jinja_expected(jinja_state *state, const char *wanted, jinja_value found);

// The contents of a value that must have that type.
jinja_text trv_jinja_text_of(jinja_state *state, jinja_value value);
int64_t trv_jinja_integer_or(jinja_state *state, jinja_value value, int64_t if_not_given);

const char *trv_jinja_type_name(jinja_value value);

jinja_value trv_jinja_sequence(jinja_state *state, jinja_kind kind, jinja_list items);
jinja_value trv_jinja_mapping(jinja_state *state, jinja_kind kind, jinja_dict entries);

// The value under a key, or NULL.
jinja_value *trv_jinja_lookup(jinja_state *state, const jinja_dict *dict, jinja_value key);
void trv_jinja_store(jinja_state *state, jinja_dict *dict, jinja_value key, jinja_value value);

// What a loop over the value visits. The result may share the value's items: do not change it.
jinja_list trv_jinja_items(jinja_state *state, jinja_value value);

// A dict's (key, value) tuples.
jinja_list trv_jinja_pairs(jinja_state *state, const jinja_dict *dict);

bool trv_jinja_is_true(jinja_value value);
bool trv_jinja_equal(jinja_state *state, jinja_value a, jinja_value b);

// Below, at or above 0; NaN if either is NaN. Fails for values that have no order.
double trv_jinja_compare(jinja_state *state, jinja_value a, jinja_value b);

// Stably sorts entries by their keys.
void trv_jinja_sort(jinja_state *state, jinja_dict *entries, bool reverse);

#endif
