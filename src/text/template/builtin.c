// Finding a builtin by its name, and binding a call's arguments to its parameters.
#include "text/template/builtin.h"

const jinja_builtin *trv_jinja_find_builtin(const jinja_builtin *table, trv_string name) {
    for (; table->name; table++) {
        if (trv_string_is(name, table->name)) {
            return table;
        }
    }
    return NULL;
}

static void bind(jinja_state *state, const jinja_builtin *builtin, jinja_call *call) {
    const jinja_arguments *arguments = call->arguments;
    size_t used = 0;
    const char *rest = builtin->parameters;

    for (size_t i = 0; *rest; i++) {
        trv_string name = {rest, strcspn(rest, "? ")};
        const jinja_value *given =
            i < arguments->positional.count
                ? &arguments->positional.items[i]
                : trv_jinja_lookup(state, &arguments->keywords, jinja_name(name));

        rest += name.size;
        if (given) {
            call->at[i] = *given;
            used++;
        } else if (*rest != '?') {
            trv_jinja_error(state, TRV_INVALID_DATA, "%s needs the argument '%.*s'", builtin->name,
                            TRV_SHOW(name));
        }
        rest += strspn(rest, "? ");
    }

    if (used < arguments->positional.count + arguments->keywords.count) {
        trv_jinja_error(state, TRV_INVALID_DATA, "%s takes the arguments (%s), found others",
                        builtin->name, builtin->parameters);
    }
}

jinja_value trv_jinja_call_builtin(jinja_state *state, const jinja_builtin *builtin,
                                   jinja_value subject, const jinja_arguments *arguments) {
    jinja_call call = {subject, .arguments = arguments, .variant = builtin->variant};
    if (builtin->parameters[0] != '*') {
        bind(state, builtin, &call);
    }
    if (!trv_jinja_enter(state)) {
        return jinja_nothing();
    }

    jinja_value result = builtin->function(state, &call);
    trv_jinja_leave(state);
    return result;
}

jinja_value trv_jinja_filter(jinja_state *state, trv_string name, jinja_value subject,
                             const jinja_arguments *arguments) {
    const jinja_builtin *filter = trv_jinja_find_builtin(trv_jinja_value_filters, name);
    if (!filter) {
        filter = trv_jinja_find_builtin(trv_jinja_sequence_filters, name);
    }
    if (!filter) {
        trv_jinja_error(state, TRV_UNSUPPORTED, "there is no filter '%.*s'", TRV_SHOW(name));
        return jinja_nothing();
    }
    return trv_jinja_call_builtin(state, filter, subject, arguments);
}

bool trv_jinja_test(jinja_state *state, trv_string name, jinja_value subject,
                    const jinja_arguments *arguments) {
    const jinja_builtin *test = trv_jinja_find_builtin(trv_jinja_predicates, name);
    if (!test) {
        trv_jinja_error(state, TRV_UNSUPPORTED, "there is no test '%.*s'", TRV_SHOW(name));
        return false;
    }
    return trv_jinja_is_true(trv_jinja_call_builtin(state, test, subject, arguments));
}

jinja_value trv_jinja_string_method(jinja_state *state, const char *name, jinja_value subject,
                                    const jinja_arguments *arguments) {
    const jinja_builtin *method =
        trv_jinja_find_builtin(trv_jinja_string_methods, trv_string_of(name));
    return trv_jinja_call_builtin(state, method, subject, arguments);
}
