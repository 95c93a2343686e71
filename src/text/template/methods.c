// The methods of lists, dicts and loops. Those that would change a list or a dict have no function:
// the sandbox makes them undefined.
#include "text/template/builtin.h"

static jinja_value copy(jinja_state *state, const jinja_call *call) {
    (void)state;
    return call->subject;
}

static jinja_value list_count(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    int64_t matches = 0;
    for (size_t i = 0; i < items.count; i++) {
        matches += trv_jinja_equal(state, items.items[i], call->at[0]);
    }
    return jinja_integer(matches);
}

static jinja_value list_index(jinja_state *state, const jinja_call *call) {
    jinja_list items = trv_jinja_items(state, call->subject);
    for (size_t i = 0; i < items.count; i++) {
        if (trv_jinja_equal(state, items.items[i], call->at[0])) {
            return jinja_integer(i);
        }
    }
    return JINJA_FAIL(state, "the item is not in the list");
}

static jinja_value dict_get(jinja_state *state, const jinja_call *call) {
    const jinja_value *value = trv_jinja_lookup(state, call->subject.dict, call->at[0]);
    if (value) {
        return *value;
    }
    return call->at[1].kind == JINJA_ABSENT ? jinja_none() : call->at[1];
}

static jinja_value dict_items(jinja_state *state, const jinja_call *call) {
    return trv_jinja_sequence(state, JINJA_VIEW, trv_jinja_pairs(state, call->subject.dict));
}

static jinja_value dict_keys(jinja_state *state, const jinja_call *call) {
    return trv_jinja_sequence(state, JINJA_VIEW, trv_jinja_items(state, call->subject));
}

static jinja_value dict_values(jinja_state *state, const jinja_call *call) {
    jinja_list values = {0};
    for (size_t i = 0; i < call->subject.dict->count && trv_jinja_charge(state, 1); i++) {
        JINJA_PUSH(state, &values, call->subject.dict->items[i].value);
    }
    return trv_jinja_sequence(state, JINJA_VIEW, values);
}

static jinja_value loop_cycle(jinja_state *state, const jinja_call *call) {
    const jinja_list *choices = &call->arguments->positional;
    if (choices->count == 0) {
        return JINJA_FAIL(state, "cycle needs an argument");
    }
    return choices->items[call->subject.loop->index % choices->count];
}

static jinja_value loop_changed(jinja_state *state, const jinja_call *call) {
    jinja_loop *loop = call->subject.loop;
    jinja_value values = trv_jinja_sequence(state, JINJA_TUPLE, call->arguments->positional);
    bool changed = !trv_jinja_equal(state, loop->last_changed, values);
    loop->last_changed = values;
    return jinja_boolean(changed);
}

static const jinja_builtin list_methods[] = {
    {"count", list_count, "value"},
    {"index", list_index, "value"},
    {"copy", copy, ""},
    {NULL},
};

static const jinja_builtin dict_methods[] = {
    {"get", dict_get, "key default?"},
    {"items", dict_items, ""},
    {"keys", dict_keys, ""},
    {"values", dict_values, ""},
    {"copy", copy, ""},
    {"clear"},
    {"pop"},
    {"popitem"},
    {"setdefault"},
    {"update"},
    {NULL},
};

static const jinja_builtin loop_methods[] = {
    {"cycle", loop_cycle, "*"},
    {"changed", loop_changed, "*"},
    {NULL},
};

const jinja_builtin *trv_jinja_find_method(jinja_value receiver, trv_string name) {
    switch (receiver.kind) {
    case JINJA_STRING:
        return trv_jinja_find_builtin(trv_jinja_string_methods, name);
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
        return trv_jinja_find_builtin(list_methods, name);
    case JINJA_DICT:
        return trv_jinja_find_builtin(dict_methods, name);
    case JINJA_LOOP:
        return trv_jinja_find_builtin(loop_methods, name);
    default:
        return NULL;
    }
}
