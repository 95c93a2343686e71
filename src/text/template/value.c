// Containers, truth, equality and order.
#include "text/template/value.h"

const char *trv_jinja_type_name(jinja_value value) {
    static const char *const names[] = {
        [JINJA_ABSENT] = "nothing",
        [JINJA_UNDEFINED] = "an undefined value",
        [JINJA_NONE] = "none",
        [JINJA_BOOLEAN] = "a boolean",
        [JINJA_INTEGER] = "an integer",
        [JINJA_REAL] = "a float",
        [JINJA_STRING] = "a string",
        [JINJA_LIST] = "a list",
        [JINJA_TUPLE] = "a tuple",
        [JINJA_RANGE] = "a range",
        [JINJA_VIEW] = "a view of a dict",
        [JINJA_GENERATOR] = "a generator",
        [JINJA_DICT] = "a dict",
        [JINJA_NAMESPACE] = "a namespace",
        [JINJA_LOOP] = "a loop",
        [JINJA_MACRO] = "a macro",
        [JINJA_BUILTIN] = "a function",
    };
    return names[value.kind];
}

jinja_value trv_jinja_expected(jinja_state *state, const char *wanted, jinja_value found) {
    if (found.kind == JINJA_UNDEFINED) {
        return JINJA_FAIL(state, "expected %s, but %.*s is undefined", wanted,
                          TRV_SHOW(found.text));
    }
    return JINJA_FAIL(state, "expected %s, found %s", wanted, trv_jinja_type_name(found));
}

jinja_text trv_jinja_text_of(jinja_state *state, jinja_value value) {
    if (value.kind != JINJA_STRING) {
        trv_jinja_expected(state, "a string", value);
        return jinja_literal("");
    }
    return value.text;
}

int64_t trv_jinja_integer_or(jinja_state *state, jinja_value value, int64_t if_not_given) {
    if (jinja_is_integer(value)) {
        return value.integer;
    }

    if (jinja_is_given(value)) {
        trv_jinja_expected(state, "an integer", value);
    }
    return if_not_given;
}

jinja_value trv_jinja_sequence(jinja_state *state, jinja_kind kind, jinja_list items) {
    jinja_list *list = trv_jinja_allocate(state, 1, sizeof *list);
    if (!list) {
        return jinja_nothing();
    }

    *list = items;
    return (jinja_value){kind, .list = list};
}

jinja_value trv_jinja_mapping(jinja_state *state, jinja_kind kind, jinja_dict entries) {
    jinja_dict *dict = trv_jinja_allocate(state, 1, sizeof *dict);
    if (!dict) {
        return jinja_nothing();
    }

    *dict = entries;
    return (jinja_value){kind, .dict = dict};
}

static jinja_value pair_of(jinja_state *state, jinja_value first, jinja_value second) {
    jinja_list items = {0};
    JINJA_PUSH(state, &items, first);
    JINJA_PUSH(state, &items, second);
    return trv_jinja_sequence(state, JINJA_TUPLE, items);
}

jinja_value *trv_jinja_lookup(jinja_state *state, const jinja_dict *dict, jinja_value key) {
    if (!trv_jinja_charge(state, dict->count / 8)) {
        return NULL;
    }

    for (size_t i = 0; i < dict->count; i++) {
        if (trv_jinja_equal(state, dict->items[i].key, key)) {
            return &dict->items[i].value;
        }
    }
    return NULL;
}

void trv_jinja_store(jinja_state *state, jinja_dict *dict, jinja_value key, jinja_value value) {
    jinja_value *place = trv_jinja_lookup(state, dict, key);
    if (place) {
        *place = value;
    } else {
        JINJA_PUSH(state, dict, (jinja_entry){key, value});
    }
}

static jinja_list characters_of(jinja_state *state, jinja_text text) {
    jinja_list items = {0};
    for (size_t end = 0; end < text.size && trv_jinja_charge(state, 1);) {
        size_t start = end;
        trv_jinja_next_character(text, &end);
        JINJA_PUSH(state, &items, jinja_string(jinja_part(text, start, end)));
    }
    return items;
}

jinja_list trv_jinja_items(jinja_state *state, jinja_value value) {
    jinja_list items = {0};

    if (jinja_has_list(value)) {
        items = *value.list;
        if (value.kind == JINJA_GENERATOR) {
            value.list->count = 0;
        }
    } else if (value.kind == JINJA_STRING) {
        items = characters_of(state, value.text);
    } else if (value.kind == JINJA_DICT) {
        for (size_t i = 0; i < value.dict->count; i++) {
            JINJA_PUSH(state, &items, value.dict->items[i].key);
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        trv_jinja_expected(state, "something to loop over", value);
    }

    return trv_jinja_charge(state, items.count) ? items : (jinja_list){0};
}

jinja_list trv_jinja_pairs(jinja_state *state, const jinja_dict *dict) {
    jinja_list pairs = {0};
    for (size_t i = 0; i < dict->count && trv_jinja_charge(state, 1); i++) {
        jinja_value pair = pair_of(state, dict->items[i].key, dict->items[i].value);
        JINJA_PUSH(state, &pairs, pair);
    }
    return pairs;
}

bool trv_jinja_is_true(jinja_value value) {
    switch (value.kind) {
    case JINJA_ABSENT:
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        return false;
    case JINJA_BOOLEAN:
    case JINJA_INTEGER:
    case JINJA_REAL:
        return jinja_as_real(value) != 0;
    case JINJA_STRING:
        return value.text.size > 0;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW:
        return value.list->count > 0;
    case JINJA_DICT:
        return value.dict->count > 0;
    default:
        return true;
    }
}

// The first place at which two lists differ, or the length of the shorter.
static size_t first_difference(jinja_state *state, const jinja_list *a, const jinja_list *b) {
    size_t i = 0;
    if (trv_jinja_enter(state)) {
        while (i < a->count && i < b->count && trv_jinja_charge(state, 1) &&
               trv_jinja_equal(state, a->items[i], b->items[i])) {
            i++;
        }
        trv_jinja_leave(state);
    }
    return i;
}

static bool dicts_equal(jinja_state *state, const jinja_dict *a, const jinja_dict *b) {
    if (a->count != b->count || !trv_jinja_enter(state)) {
        return false;
    }

    bool equal = true;
    for (size_t i = 0; i < a->count && equal; i++) {
        const jinja_value *other = trv_jinja_lookup(state, b, a->items[i].key);
        equal = other && trv_jinja_equal(state, a->items[i].value, *other);
    }
    trv_jinja_leave(state);
    return equal;
}

static double compare_numbers(jinja_value a, jinja_value b) {
    if (jinja_is_integer(a) && jinja_is_integer(b)) {
        return (a.integer > b.integer) - (a.integer < b.integer);
    }

    // The difference of two equal infinities is not 0.
    return jinja_as_real(a) == jinja_as_real(b) ? 0 : jinja_as_real(a) - jinja_as_real(b);
}

// UTF-8 sorts as its code points do.
static double compare_texts(jinja_state *state, jinja_text a, jinja_text b) {
    return trv_jinja_charge(state, TRV_MIN(a.size, b.size) / 64)
               ? trv_string_compare(jinja_bytes(a), jinja_bytes(b))
               : 0;
}

bool trv_jinja_equal(jinja_state *state, jinja_value a, jinja_value b) {
    if (jinja_is_number(a) && jinja_is_number(b)) {
        return compare_numbers(a, b) == 0;
    }
    if (a.kind != b.kind) {
        return false;
    }

    switch (a.kind) {
    case JINJA_STRING:
        return a.text.size == b.text.size && compare_texts(state, a.text, b.text) == 0;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW:
        return a.list->count == b.list->count &&
               first_difference(state, a.list, b.list) == a.list->count;
    case JINJA_GENERATOR:
        return a.list == b.list;
    case JINJA_DICT:
        return dicts_equal(state, a.dict, b.dict);
    case JINJA_NAMESPACE:
        return a.dict == b.dict;
    case JINJA_LOOP:
        return a.loop == b.loop;
    case JINJA_MACRO:
        return a.macro == b.macro;
    case JINJA_BUILTIN:
        return a.builtin == b.builtin && a.receiver == b.receiver;
    default:
        return true;
    }
}

double trv_jinja_compare(jinja_state *state, jinja_value a, jinja_value b) {
    while (a.kind == b.kind && (a.kind == JINJA_LIST || a.kind == JINJA_TUPLE) && !state->status) {
        size_t i = first_difference(state, a.list, b.list);
        if (i == a.list->count || i == b.list->count) {
            return (double)a.list->count - (double)b.list->count;
        }
        a = a.list->items[i];
        b = b.list->items[i];
    }

    if (jinja_is_number(a) && jinja_is_number(b)) {
        return compare_numbers(a, b);
    }
    if (a.kind == JINJA_STRING && b.kind == JINJA_STRING) {
        return compare_texts(state, a.text, b.text);
    }

    trv_jinja_error(state, TRV_INVALID_DATA, "cannot order %s and %s", trv_jinja_type_name(a),
                    trv_jinja_type_name(b));
    return 0;
}

static void merge(jinja_state *state, const jinja_entry *from, size_t middle, size_t count,
                  double direction, jinja_entry *to) {
    size_t left = 0;
    size_t right = middle;
    for (size_t i = 0; i < count; i++) {
        bool take_right = left == middle;
        if (left < middle && right < count) {
            take_right = direction * trv_jinja_compare(state, from[right].key, from[left].key) < 0;
        }
        to[i] = from[take_right ? right++ : left++];
    }
}

void trv_jinja_sort(jinja_state *state, jinja_dict *entries, bool reverse) {
    size_t count = entries->count;
    jinja_entry *spare = trv_jinja_allocate(state, count, sizeof *spare);

    for (size_t width = 1; width < count && trv_jinja_charge(state, count); width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t left = count - start;
            merge(state, entries->items + start, TRV_MIN(width, left), TRV_MIN(2 * width, left),
                  reverse ? -1 : 1, spare + start);
        }
        memcpy(entries->items, spare, count * sizeof *spare);
    }
}
