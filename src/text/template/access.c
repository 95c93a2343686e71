// Attributes, subscripts and slices. What is missing is undefined; a part of that is an error.
#include "text/template/builtin.h"
#include "text/template/operators.h"

static jinja_value loop_field(const jinja_loop *loop, trv_string name) {
    size_t index = loop->index;
    size_t left = loop->items.count - index;
    const struct {
        const char *name;
        jinja_value value;
    } fields[] = {
        {"index0", jinja_integer(index)},
        {"index", jinja_integer(index + 1)},
        {"first", jinja_boolean(index == 0)},
        {"last", jinja_boolean(left == 1)},
        {"length", jinja_integer(loop->items.count)},
        {"revindex0", jinja_integer(left - 1)},
        {"revindex", jinja_integer(left)},
        {"depth0", jinja_integer(loop->depth)},
        {"depth", jinja_integer(loop->depth + 1)},
        {"previtem", index > 0 ? loop->items.items[index - 1] : jinja_undefined(name)},
        {"nextitem", left > 1 ? loop->items.items[index + 1] : jinja_undefined(name)},
    };

    for (size_t i = 0; i < TRV_COUNT_OF(fields); i++) {
        if (trv_string_is(name, fields[i].name)) {
            return fields[i].value;
        }
    }
    return jinja_undefined(name);
}

static jinja_value bind_method(jinja_state *state, jinja_value subject,
                               const jinja_builtin *method) {
    // The sandbox hides the methods that would change their receiver.
    if (!method->function) {
        return jinja_undefined(trv_string_of(method->name));
    }

    jinja_value *receiver = trv_jinja_allocate(state, 1, sizeof *receiver);
    if (!receiver) {
        return jinja_nothing();
    }

    *receiver = subject;
    return (jinja_value){JINJA_BUILTIN, .builtin = method, .receiver = receiver};
}

jinja_value trv_jinja_attribute(jinja_state *state, jinja_value subject, trv_string name) {
    if (subject.kind == JINJA_UNDEFINED) {
        return JINJA_FAIL(state, "cannot read '%.*s' of %.*s, which is undefined", TRV_SHOW(name),
                          TRV_SHOW(subject.text));
    }

    const jinja_builtin *method = trv_jinja_find_method(subject, name);
    if (method) {
        return bind_method(state, subject, method);
    }
    if (subject.kind == JINJA_LOOP) {
        return loop_field(subject.loop, name);
    }

    const jinja_value *item = NULL;
    if (subject.kind == JINJA_DICT || subject.kind == JINJA_NAMESPACE) {
        item = trv_jinja_lookup(state, subject.dict, jinja_name(name));
    }
    return item ? *item : jinja_undefined(name);
}

// Counts a negative index from the end. False if it is out of range.
static bool resolve_index(int64_t *index, size_t count) {
    *index += *index < 0 ? (int64_t)count : 0;
    return *index >= 0 && *index < (int64_t)count;
}

static jinja_text characters_between(jinja_state *state, jinja_text text, size_t start,
                                     size_t stop) {
    text = jinja_part(text, trv_jinja_character_offset(state, text, start), text.size);
    return jinja_part(text, 0, trv_jinja_character_offset(state, text, stop - start));
}

jinja_value trv_jinja_subscript(jinja_state *state, jinja_value subject, jinja_value key) {
    if (subject.kind == JINJA_DICT) {
        const jinja_value *item = trv_jinja_lookup(state, subject.dict, key);
        if (item) {
            return *item;
        }
    }
    if (key.kind == JINJA_STRING) {
        return trv_jinja_attribute(state, subject, jinja_bytes(key.text));
    }
    if (subject.kind == JINJA_UNDEFINED) {
        return trv_jinja_expected(state, "something to index", subject);
    }

    if (jinja_is_integer(key) && jinja_is_indexed(subject) &&
        resolve_index(&key.integer, subject.list->count)) {
        return subject.list->items[key.integer];
    }
    if (jinja_is_integer(key) && subject.kind == JINJA_STRING &&
        resolve_index(&key.integer, trv_jinja_character_count(state, subject.text))) {
        subject.text = characters_between(state, subject.text, key.integer, key.integer + 1);
        return subject;
    }
    return jinja_undefined(trv_string_of("the item"));
}

// Python's clamping: going backwards, the places run from count - 1 down to -1.
static int64_t clamp_bound(int64_t bound, int64_t count, int64_t step) {
    bound += bound < 0 ? count : 0;
    return step > 0 ? TRV_MAX(0, TRV_MIN(bound, count)) : TRV_MAX(-1, TRV_MIN(bound, count - 1));
}

static jinja_value join_characters(jinja_state *state, jinja_list characters) {
    jinja_builder out = trv_jinja_builder(state);
    for (size_t i = 0; i < characters.count; i++) {
        trv_jinja_write(&out, characters.items[i].text);
    }
    return jinja_string(trv_jinja_built(&out));
}

jinja_value trv_jinja_slice(jinja_state *state, jinja_value subject, const jinja_value bounds[3]) {
    bool is_string = subject.kind == JINJA_STRING;
    if (!is_string && !jinja_is_indexed(subject)) {
        return trv_jinja_expected(state, "a string or a list to slice", subject);
    }

    int64_t count =
        is_string ? trv_jinja_character_count(state, subject.text) : subject.list->count;
    int64_t step = trv_jinja_integer_or(state, bounds[2], 1);
    if (step == 0) {
        return JINJA_FAIL(state, "the step of a slice is 0");
    }

    step = TRV_MAX(-count - 1, TRV_MIN(step, count + 1));
    int64_t start = trv_jinja_integer_or(state, bounds[0], step > 0 ? 0 : count);
    int64_t stop = trv_jinja_integer_or(state, bounds[1], step > 0 ? count : -count - 1);
    start = clamp_bound(start, count, step);
    stop = clamp_bound(stop, count, step);

    if (is_string && step == 1) {
        subject.text = characters_between(state, subject.text, start, TRV_MAX(start, stop));
        return subject;
    }
    if (step == 1 && start < stop) {
        jinja_list shared = {subject.list->items + start, stop - start};
        return trv_jinja_sequence(state, subject.kind, shared);
    }

    jinja_list all = trv_jinja_items(state, subject);
    jinja_list chosen = {0};
    for (int64_t i = start; (step > 0 ? i < stop : i > stop) && (size_t)i < all.count; i += step) {
        JINJA_PUSH(state, &chosen, all.items[i]);
    }
    return is_string ? join_characters(state, chosen)
                     : trv_jinja_sequence(state, subject.kind, chosen);
}
