// What the evaluation of expressions and the execution of statements need from each other.
#ifndef TRV_TEXT_TEMPLATE_INTERPRETER_H
#define TRV_TEXT_TEMPLATE_INTERPRETER_H

#include "text/template/builtin.h"
#include "text/template/syntax.h"

// Each pass of a loop, each call of a macro and each block but `if` has a scope. An assignment
// never reaches an outer one, which is why templates use namespaces.
typedef struct jinja_scope {
    struct jinja_scope *outer;
    jinja_dict variables;
} jinja_scope;

jinja_value trv_jinja_evaluate(jinja_state *state, const jinja_node *expression);

// Each gives what was printed.
jinja_value trv_jinja_capture(jinja_state *state, const jinja_node *statements);
jinja_value trv_jinja_call_macro(jinja_state *state, jinja_value macro,
                                 const jinja_arguments *arguments);
jinja_value trv_jinja_call_loop(jinja_state *state, const jinja_loop *loop,
                                const jinja_arguments *arguments);

#endif
