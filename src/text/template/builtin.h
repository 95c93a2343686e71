// Filters, tests, methods and global functions. Each is one row of a table.
#ifndef TRV_TEXT_TEMPLATE_BUILTIN_H
#define TRV_TEXT_TEMPLATE_BUILTIN_H

#include "text/template/value.h"

typedef struct jinja_arguments {
    jinja_list positional;
    jinja_dict keywords;
} jinja_arguments;

typedef struct jinja_call {
    jinja_value subject; // What is filtered or tested, or the method's receiver.
    jinja_value at[4];   // The arguments in the order of the row's parameters; some may be absent.
    const jinja_arguments *arguments;
    int variant;
} jinja_call;

typedef struct jinja_builtin {
    const char *name;
    jinja_value (*function)(jinja_state *state, const jinja_call *call);

    // Names with a space between them, where "name?" is optional. "*" takes anything.
    const char *parameters;

    // Tells apart the rows that share a function.
    int variant;
} jinja_builtin;

// Each table ends in a row without a name.
extern const jinja_builtin trv_jinja_value_filters[];
extern const jinja_builtin trv_jinja_sequence_filters[];
extern const jinja_builtin trv_jinja_predicates[];
extern const jinja_builtin trv_jinja_string_methods[];
extern const jinja_builtin trv_jinja_globals[];

// The row of that name, or NULL.
const jinja_builtin *trv_jinja_find_builtin(const jinja_builtin *table, trv_string name);
const jinja_builtin *trv_jinja_find_method(jinja_value receiver, trv_string name);

jinja_value trv_jinja_call_builtin(jinja_state *state, const jinja_builtin *builtin,
                                   jinja_value subject, const jinja_arguments *arguments);

// `subject | name(arguments)`, `subject is name(arguments)` and `subject.name(arguments)`.
jinja_value trv_jinja_filter(jinja_state *state, trv_string name, jinja_value subject,
                             const jinja_arguments *arguments);
bool trv_jinja_test(jinja_state *state, trv_string name, jinja_value subject,
                    const jinja_arguments *arguments);
jinja_value trv_jinja_string_method(jinja_state *state, const char *name, jinja_value subject,
                                    const jinja_arguments *arguments);

#endif
