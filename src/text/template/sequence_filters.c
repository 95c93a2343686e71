// The filters that take a sequence or a dict. Where Jinja gives a generator, so do these.
#include "base/number.h"
#include "text/template/builtin.h"
#include "text/template/operators.h"
#include "text/template/print.h"

// Follows a path such as "function.name" or "parts.0". With no path, gives the item itself.
static jinja_value follow(jinja_state *state, jinja_value item, jinja_value path) {
    if (path.kind != JINJA_STRING) {
        return jinja_is_given(path) ? trv_jinja_subscript(state, item, path) : item;
    }

    for (size_t start = 0; start <= path.text.size && !state->status;) {
        size_t dot = trv_jinja_find(state, path.text, jinja_literal("."), start);
        size_t end = TRV_MIN(dot, path.text.size);
        trv_string name = jinja_bytes(jinja_part(path.text, start, end));

        int64_t index = 0;
        bool numeric = name.size > 0 && trv_parse_i64(name, &index) == name.size;
        item = trv_jinja_subscript(state, item, numeric ? jinja_integer(index) : jinja_name(name));
        start = end + 1;
    }
    return item;
}

// Entries whose values are the items, and whose keys are what they are compared by.
static jinja_dict keyed(jinja_state *state, jinja_list items, jinja_value path,
                        jinja_value case_sensitive) {
    jinja_dict entries = {0};
    for (size_t i = 0; i < items.count; i++) {
        jinja_value key = follow(state, items.items[i], path);
        if (key.kind == JINJA_STRING && !trv_jinja_is_true(case_sensitive)) {
            key.text = trv_jinja_change_case(state, key.text, JINJA_LOWER);
        }
        JINJA_PUSH(state, &entries, (jinja_entry){key, items.items[i]});
    }
    return entries;
}

static jinja_value values_of(jinja_state *state, jinja_kind kind, jinja_dict entries) {
    jinja_list values = {0};
    for (size_t i = 0; i < entries.count; i++) {
        JINJA_PUSH(state, &values, entries.items[i].value);
    }
    return trv_jinja_sequence(state, kind, values);
}

static jinja_value length(jinja_state *state, const jinja_call *call) {
    jinja_value subject = call->subject;
    switch (subject.kind) {
    case JINJA_UNDEFINED:
        return jinja_integer(0);
    case JINJA_STRING:
        return jinja_integer(trv_jinja_character_count(state, subject.text));
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW:
        return jinja_integer(subject.list->count);
    case JINJA_DICT:
        return jinja_integer(subject.dict->count);
    case JINJA_LOOP:
        return jinja_integer(subject.loop->items.count);
    default:
        return trv_jinja_expected(state, "something with a length", subject);
    }
}

static jinja_value to_list(jinja_state *state, const jinja_call *call) {
    return trv_jinja_sequence(state, JINJA_LIST, trv_jinja_items(state, call->subject));
}

static jinja_value first(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    if (items.count == 0) {
        return jinja_undefined(trv_string_of("the first item"));
    }

    if (call->subject.kind == JINJA_GENERATOR) {
        *call->subject.list = (jinja_list){items.items + 1, items.count - 1};
    }
    return items.items[0];
}

static jinja_value last(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    return items.count > 0 ? items.items[items.count - 1]
                           : jinja_undefined(trv_string_of("the last item"));
}

static jinja_value reverse(jinja_state *state, const jinja_call *call) {
    const jinja_value backwards[3] = {[2] = jinja_integer(-1)};
    if (call->subject.kind == JINJA_STRING) {
        return trv_jinja_slice(state, call->subject, backwards);
    }

    jinja_value reversed = trv_jinja_slice(state, to_list(state, call), backwards);
    if (reversed.kind == JINJA_LIST && call->subject.kind != JINJA_GENERATOR) {
        reversed.kind = JINJA_GENERATOR;
    }
    return reversed;
}

static jinja_value join(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    jinja_text separator = trv_jinja_str(state, call->at[0]);
    jinja_builder out = trv_jinja_builder(state);

    for (size_t i = 0; i < items.count; i++) {
        trv_jinja_write(&out, i > 0 ? separator : jinja_literal(""));
        trv_jinja_write(&out, trv_jinja_str(state, follow(state, items.items[i], call->at[1])));
    }
    return jinja_string(trv_jinja_built(&out));
}

static jinja_value dict_items(jinja_state *state, const jinja_call *call) {
    if (call->subject.kind == JINJA_UNDEFINED) {
        return trv_jinja_sequence(state, JINJA_GENERATOR, (jinja_list){0});
    }
    if (call->subject.kind != JINJA_DICT) {
        return trv_jinja_expected(state, "a dict", call->subject);
    }
    return trv_jinja_sequence(state, JINJA_GENERATOR, trv_jinja_pairs(state, call->subject.dict));
}

static jinja_value sort(jinja_state *state, const jinja_call *call) {
    jinja_dict entries =
        keyed(state, trv_jinja_items(state, call->subject), call->at[2], call->at[1]);
    trv_jinja_sort(state, &entries, trv_jinja_is_true(call->at[0]));
    return values_of(state, JINJA_LIST, entries);
}

static jinja_value sort_dict(jinja_state *state, const jinja_call *call) {
    if (call->subject.kind != JINJA_DICT) {
        return trv_jinja_expected(state, "a dict", call->subject);
    }

    bool by_value = trv_jinja_equal(state, call->at[1], jinja_string(jinja_literal("value")));
    jinja_list pairs = trv_jinja_pairs(state, call->subject.dict);
    jinja_dict entries = keyed(state, pairs, jinja_integer(by_value), call->at[0]);
    trv_jinja_sort(state, &entries, trv_jinja_is_true(call->at[2]));
    return values_of(state, JINJA_LIST, entries);
}

static jinja_value unique(jinja_state *state, const jinja_call *call) {
    jinja_dict entries =
        keyed(state, trv_jinja_items(state, call->subject), call->at[1], call->at[0]);
    jinja_dict seen = {0};
    for (size_t i = 0; i < entries.count; i++) {
        if (!trv_jinja_lookup(state, &seen, entries.items[i].key)) {
            JINJA_PUSH(state, &seen, entries.items[i]);
        }
    }
    return values_of(state, JINJA_GENERATOR, seen);
}

// The variant is 1 for the largest item and -1 for the smallest.
static jinja_value extreme(jinja_state *state, const jinja_call *call) {
    jinja_dict entries =
        keyed(state, trv_jinja_items(state, call->subject), call->at[1], call->at[0]);
    if (entries.count == 0) {
        return jinja_nothing();
    }

    jinja_entry best = entries.items[0];
    for (size_t i = 1; i < entries.count; i++) {
        if (call->variant * trv_jinja_compare(state, entries.items[i].key, best.key) > 0) {
            best = entries.items[i];
        }
    }
    return best.value;
}

static jinja_value sum(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    jinja_value total = call->at[1].kind == JINJA_ABSENT ? jinja_integer(0) : call->at[1];
    for (size_t i = 0; i < items.count; i++) {
        total =
            trv_jinja_operate(state, JINJA_ADD, total, follow(state, items.items[i], call->at[0]));
    }
    return total;
}

static jinja_value batch(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    size_t size = trv_jinja_integer_or(state, call->at[0], 1);
    jinja_list batches = {0};

    for (size_t next = 0; next < items.count && trv_jinja_charge(state, 1);) {
        jinja_list row = {0};
        while (row.count < size && (next < items.count || jinja_is_given(call->at[1])) &&
               trv_jinja_charge(state, 1)) {
            jinja_value item = next < items.count ? items.items[next++] : call->at[1];
            JINJA_PUSH(state, &row, item);
        }

        jinja_value list = trv_jinja_sequence(state, JINJA_LIST, row);
        JINJA_PUSH(state, &batches, list);
    }
    return trv_jinja_sequence(state, JINJA_GENERATOR, batches);
}

// The filters below take anything false, none included, as an empty sequence.
static jinja_list items_if_true(jinja_state *state, jinja_value value) {
    return trv_jinja_is_true(value) ? trv_jinja_items(state, value) : (jinja_list){0};
}

// Takes the first positional argument off, or gives an absent value.
static jinja_value shift(jinja_arguments *arguments) {
    if (arguments->positional.count == 0) {
        return (jinja_value){JINJA_ABSENT};
    }

    arguments->positional.count--;
    return *arguments->positional.items++;
}

static jinja_value keyword(jinja_state *state, const jinja_arguments *arguments, const char *name) {
    const jinja_value *value =
        trv_jinja_lookup(state, &arguments->keywords, jinja_string(jinja_literal(name)));
    return value ? *value : (jinja_value){JINJA_ABSENT};
}

static jinja_value map(jinja_state *state, const jinja_call *call) {
    jinja_list items = items_if_true(state, call->subject);
    jinja_arguments rest = *call->arguments;
    jinja_value filter = shift(&rest);
    jinja_value path = keyword(state, &rest, "attribute");
    jinja_value fallback = keyword(state, &rest, "default");

    jinja_list results = {0};
    for (size_t i = 0; i < items.count; i++) {
        jinja_value result = items.items[i];
        if (filter.kind == JINJA_ABSENT && path.kind != JINJA_ABSENT) {
            result = follow(state, result, path);
            result = result.kind == JINJA_UNDEFINED && jinja_is_given(fallback) ? fallback : result;
        } else {
            trv_string name = jinja_bytes(trv_jinja_text_of(state, filter));
            result = trv_jinja_filter(state, name, result, &rest);
        }
        JINJA_PUSH(state, &results, result);
    }
    return trv_jinja_sequence(state, JINJA_GENERATOR, results);
}

enum {
    REJECT = 1,
    BY_ATTRIBUTE = 2,
};

static jinja_value choose(jinja_state *state, const jinja_call *call) {
    jinja_list items = items_if_true(state, call->subject);
    jinja_arguments rest = *call->arguments;
    jinja_value path = call->variant & BY_ATTRIBUTE ? shift(&rest) : jinja_none();
    jinja_value test = shift(&rest);

    jinja_list chosen = {0};
    for (size_t i = 0; i < items.count; i++) {
        jinja_value tested = follow(state, items.items[i], path);
        bool passes = trv_jinja_is_true(tested);
        if (test.kind != JINJA_ABSENT) {
            trv_string name = jinja_bytes(trv_jinja_text_of(state, test));
            passes = trv_jinja_test(state, name, tested, &rest);
        }

        if (passes != (call->variant & REJECT)) {
            JINJA_PUSH(state, &chosen, items.items[i]);
        }
    }
    return trv_jinja_sequence(state, JINJA_GENERATOR, chosen);
}

const jinja_builtin trv_jinja_sequence_filters[] = {
    {"length", length, ""},
    {"count", length, ""},
    {"list", to_list, ""},
    {"join", join, "d? attribute?"},
    {"items", dict_items, ""},
    {"map", map, "*"},
    {"select", choose, "*"},
    {"reject", choose, "*", REJECT},
    {"selectattr", choose, "*", BY_ATTRIBUTE},
    {"rejectattr", choose, "*", BY_ATTRIBUTE | REJECT},
    {"first", first, ""},
    {"last", last, ""},
    {"reverse", reverse, ""},
    {"sort", sort, "reverse? case_sensitive? attribute?"},
    {"dictsort", sort_dict, "case_sensitive? by? reverse?"},
    {"unique", unique, "case_sensitive? attribute?"},
    {"max", extreme, "case_sensitive? attribute?", 1},
    {"min", extreme, "case_sensitive? attribute?", -1},
    {"sum", sum, "attribute? start?"},
    {"batch", batch, "linecount fill_with?"},
    {NULL},
};
