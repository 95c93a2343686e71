// The functions that every template can call: Jinja's own, and those that `transformers` adds.
#include <locale.h>

#include "text/template/builtin.h"
#include "text/template/print.h"

static jinja_value range(jinja_state *state, const jinja_call *call) {
    bool has_start = call->at[1].kind != JINJA_ABSENT;
    int64_t next = has_start ? trv_jinja_integer_or(state, call->at[0], 0) : 0;
    int64_t stop = trv_jinja_integer_or(state, call->at[has_start], 0);
    int64_t step = trv_jinja_integer_or(state, call->at[2], 1);
    if (step == 0) {
        return JINJA_FAIL(state, "the step of a range is 0");
    }

    jinja_list items = {0};
    while ((step > 0 ? next < stop : next > stop) && trv_jinja_charge(state, 1)) {
        if (items.count == TRV_LIMIT_TEMPLATE_RANGE) {
            trv_jinja_error(state, TRV_OUT_OF_RANGE, "a range has more than %d items",
                            TRV_LIMIT_TEMPLATE_RANGE);
        }
        JINJA_PUSH(state, &items, jinja_integer(next));
        if (!TRV_CHECKED_ADD(next, step, &next)) {
            break;
        }
    }
    return trv_jinja_sequence(state, JINJA_RANGE, items);
}

// Adds the entries of a dict, or of a sequence of pairs.
static void store_all(jinja_state *state, jinja_dict *dict, jinja_value source) {
    jinja_list pairs = source.kind == JINJA_DICT ? trv_jinja_pairs(state, source.dict)
                                                 : trv_jinja_items(state, source);
    for (size_t i = 0; i < pairs.count; i++) {
        jinja_list pair = trv_jinja_items(state, pairs.items[i]);
        if (pair.count != 2) {
            trv_jinja_error(state, TRV_INVALID_DATA, "expected a key and a value, found %zu items",
                            pair.count);
            return;
        }
        trv_jinja_store(state, dict, pair.items[0], pair.items[1]);
    }
}

// The variant is the kind to make.
static jinja_value make_mapping(jinja_state *state, const jinja_call *call) {
    const jinja_arguments *arguments = call->arguments;
    jinja_dict entries = {0};
    for (size_t i = 0; i < arguments->positional.count; i++) {
        store_all(state, &entries, arguments->positional.items[i]);
    }
    for (size_t i = 0; i < arguments->keywords.count; i++) {
        jinja_entry entry = arguments->keywords.items[i];
        trv_jinja_store(state, &entries, entry.key, entry.value);
    }
    return trv_jinja_mapping(state, call->variant, entries);
}

static jinja_value raise_exception(jinja_state *state, const jinja_call *call) {
    jinja_text message = trv_jinja_str(state, call->at[0]);
    trv_jinja_error(state, TRV_CHECK_FAILED, "%.*s", (int)TRV_MIN(message.size, 1000),
                    message.data);
    return jinja_nothing();
}

// Python formats times in the C locale unless its program asks otherwise.
static jinja_value format_now(jinja_state *state, const jinja_call *call) {
    struct tm now = {0};
    if (state->now) {
        now = *state->now;
    } else {
        localtime_r(&(time_t){time(NULL)}, &now);
    }

    trv_string pattern = jinja_bytes(trv_jinja_text_of(state, call->at[0]));
    size_t capacity = 16 * pattern.size + 1; // "%c", the longest, takes 12 times its size.
    char *text = trv_jinja_allocate(state, capacity, 1);
    char *format = trv_string_copy(&state->arena.allocator, pattern);
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);

    size_t size = 0;
    if (trv_jinja_check(state, TRV_ALLOCATED(text && format && locale))) {
        size = strftime_l(text, capacity, format, &now, locale);
    }
    if (locale) {
        freelocale(locale);
    }
    return jinja_name((trv_string){size > 0 ? text : "", size});
}

const jinja_builtin trv_jinja_globals[] = {
    {"range", range, "start stop? step?"},   {"namespace", make_mapping, "*", JINJA_NAMESPACE},
    {"dict", make_mapping, "*", JINJA_DICT}, {"raise_exception", raise_exception, "message"},
    {"strftime_now", format_now, "format"},  {NULL},
};
