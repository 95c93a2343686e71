// Executes statements: scopes, assignments, loops and macros.
#include "text/template/interpreter.h"
#include "text/template/print.h"

typedef enum flow {
    FLOW_ON,
    FLOW_BREAK,
    FLOW_CONTINUE,
} flow;

static flow execute(jinja_state *state, const jinja_node *statements);

// A scope lives in the arena, since a macro that was defined in it may be called later.
static jinja_scope *new_scope(jinja_state *state, jinja_scope *outer) {
    jinja_scope *scope = trv_jinja_allocate(state, 1, sizeof *scope);
    if (scope) {
        scope->outer = outer;
    }
    return scope;
}

static void define(jinja_state *state, jinja_scope *scope, trv_string name, jinja_value value) {
    trv_jinja_store(state, &scope->variables, jinja_name(name), value);
}

static flow execute_in(jinja_state *state, jinja_scope *scope, const jinja_node *statements) {
    if (!scope) {
        return FLOW_BREAK;
    }

    jinja_scope *previous = state->scope;
    state->scope = scope;
    flow result = execute(state, statements);
    state->scope = previous;
    return result;
}

static jinja_value evaluate_in(jinja_state *state, jinja_scope *scope, const jinja_node *node) {
    jinja_scope *previous = state->scope;
    state->scope = scope;
    jinja_value value = trv_jinja_evaluate(state, node);
    state->scope = previous;
    return value;
}

static jinja_value capture_in(jinja_state *state, jinja_scope *scope, const jinja_node *body) {
    jinja_builder output = trv_jinja_builder(state);
    jinja_builder *previous = state->output;
    state->output = &output;
    execute_in(state, scope, body);
    state->output = previous;
    return jinja_string(trv_jinja_built(&output));
}

jinja_value trv_jinja_capture(jinja_state *state, const jinja_node *statements) {
    return capture_in(state, new_scope(state, state->scope), statements);
}

static void assign(jinja_state *state, jinja_scope *scope, const jinja_node *target,
                   jinja_value value);

static void unpack(jinja_state *state, jinja_scope *scope, const jinja_node *tuple,
                   jinja_value value) {
    jinja_list items = trv_jinja_items(state, value);
    size_t count = 0;
    for (const jinja_node *target = tuple->items; target; target = target->next, count++) {
        if (count < items.count) {
            assign(state, scope, target, items.items[count]);
        }
    }

    if (count != items.count) {
        trv_jinja_error(state, TRV_INVALID_DATA, "expected %zu values to unpack, found %zu", count,
                        items.count);
    }
}

static void assign(jinja_state *state, jinja_scope *scope, const jinja_node *target,
                   jinja_value value) {
    if (target->kind == JINJA_NODE_VARIABLE) {
        define(state, scope, target->name, value);
    } else if (target->kind == JINJA_NODE_TUPLE) {
        unpack(state, scope, target, value);
    } else if (target->kind == JINJA_NODE_ATTRIBUTE) {
        jinja_value owner = trv_jinja_evaluate(state, target->subject);
        if (owner.kind == JINJA_NAMESPACE) {
            trv_jinja_store(state, owner.dict, jinja_name(target->name), value);
        } else {
            trv_jinja_expected(state, "a namespace to assign to", owner);
        }
    } else {
        trv_jinja_error(state, TRV_INVALID_DATA, "expected a name to assign to");
    }
}

// The items that pass the loop's condition.
static jinja_list loop_items(jinja_state *state, jinja_scope *scope, const jinja_node *statement,
                             jinja_value sequence) {
    jinja_list all = trv_jinja_items(state, sequence);
    if (!statement->condition) {
        return all;
    }

    jinja_list kept = {0};
    for (size_t i = 0; i < all.count && !state->status; i++) {
        assign(state, scope, statement->target, all.items[i]);
        if (trv_jinja_is_true(evaluate_in(state, scope, statement->condition))) {
            JINJA_PUSH(state, &kept, all.items[i]);
        }
    }
    return kept;
}

static flow run_loop(jinja_state *state, const jinja_node *statement, jinja_scope *outer,
                     jinja_value sequence, size_t depth) {
    jinja_scope *scope = new_scope(state, outer);
    jinja_loop *loop = trv_jinja_allocate(state, 1, sizeof *loop);
    if (state->status) {
        return FLOW_BREAK;
    }
    *loop = (jinja_loop){statement, outer, loop_items(state, scope, statement, sequence), 0, depth};

    // Jinja runs the `else` unless some pass reached the end of the body.
    bool completed = false;
    flow result = FLOW_ON;
    for (size_t i = 0; i < loop->items.count && result != FLOW_BREAK; i++) {
        loop->index = i;
        scope->variables.count = 0;
        define(state, scope, trv_string_of("loop"), (jinja_value){JINJA_LOOP, .loop = loop});
        assign(state, scope, statement->target, loop->items.items[i]);

        result = execute_in(state, scope, statement->body);
        completed |= result == FLOW_ON;
    }

    scope->variables.count = 0;
    return completed ? FLOW_ON : execute_in(state, scope, statement->otherwise);
}

jinja_value trv_jinja_call_loop(jinja_state *state, const jinja_loop *loop,
                                const jinja_arguments *arguments) {
    if (!loop->statement->is_recursive || arguments->positional.count != 1) {
        return JINJA_FAIL(state, "only a recursive loop can be called, with one argument");
    }

    jinja_builder output = trv_jinja_builder(state);
    jinja_builder *previous = state->output;
    state->output = &output;
    run_loop(state, loop->statement, loop->outer, arguments->positional.items[0], loop->depth + 1);
    state->output = previous;
    return jinja_string(trv_jinja_built(&output));
}

// Defines the parameters that keywords give, and `caller` and `kwargs` if the body uses them.
static void bind_keywords(jinja_state *state, jinja_scope *scope, const jinja_node *macro,
                          const jinja_node *unbound, const jinja_dict *keywords) {
    jinja_dict extra = {0};
    for (size_t i = 0; i < keywords->count; i++) {
        trv_string name = jinja_bytes(trv_jinja_text_of(state, keywords->items[i].key));
        const jinja_node *parameter = unbound;
        while (parameter && trv_jinja_charge(state, 1) &&
               !trv_string_equal(parameter->name, name)) {
            parameter = parameter->next;
        }

        if (parameter || (trv_string_is(name, "caller") && macro->uses & JINJA_USES_CALLER)) {
            define(state, scope, name, keywords->items[i].value);
        } else if (macro->uses & JINJA_USES_KWARGS) {
            JINJA_PUSH(state, &extra, keywords->items[i]);
        } else {
            trv_jinja_error(state, TRV_INVALID_DATA, "the macro %.*s takes no argument '%.*s'",
                            TRV_SHOW(macro->name), TRV_SHOW(name));
        }
    }

    if (macro->uses & JINJA_USES_KWARGS) {
        define(state, scope, trv_string_of("kwargs"), trv_jinja_mapping(state, JINJA_DICT, extra));
    }
}

// Defines the leading parameters, and `varargs` if the body uses it. Gives the first that is left.
static const jinja_node *bind_positional(jinja_state *state, jinja_scope *scope,
                                         const jinja_node *macro, jinja_list rest) {
    const jinja_node *parameter = macro->items;
    for (; parameter && rest.count > 0; parameter = parameter->next, rest.count--) {
        define(state, scope, parameter->name, *rest.items++);
    }

    if (macro->uses & JINJA_USES_VARARGS) {
        define(state, scope, trv_string_of("varargs"),
               trv_jinja_sequence(state, JINJA_TUPLE, rest));
    } else if (rest.count > 0) {
        trv_jinja_error(state, TRV_INVALID_DATA, "the macro %.*s has %zu arguments too many",
                        TRV_SHOW(macro->name), rest.count);
    }
    return parameter;
}

jinja_value trv_jinja_call_macro(jinja_state *state, jinja_value macro,
                                 const jinja_arguments *arguments) {
    jinja_scope *scope = new_scope(state, macro.closure);
    if (!scope) {
        return jinja_nothing();
    }

    const jinja_node *unbound = bind_positional(state, scope, macro.macro, arguments->positional);
    bind_keywords(state, scope, macro.macro, unbound, &arguments->keywords);

    // A default may use the parameters before it.
    for (; unbound && trv_jinja_charge(state, 1); unbound = unbound->next) {
        if (!trv_jinja_lookup(state, &scope->variables, jinja_name(unbound->name))) {
            define(state, scope, unbound->name,
                   unbound->subject ? evaluate_in(state, scope, unbound->subject)
                                    : jinja_undefined(unbound->name));
        }
    }
    return capture_in(state, scope, macro.macro->body);
}

static flow execute_if(jinja_state *state, const jinja_node *branch) {
    while (!trv_jinja_is_true(trv_jinja_evaluate(state, branch->condition))) {
        // A chain of `elif` is walked here, however long it is.
        branch = branch->otherwise;
        if (!branch || branch->kind != JINJA_NODE_IF || branch->next) {
            return execute(state, branch);
        }
    }
    return execute(state, branch->body);
}

static flow execute_with(jinja_state *state, const jinja_node *node) {
    jinja_scope *scope = new_scope(state, state->scope);
    for (const jinja_node *set = node->items; set && scope; set = set->next) {
        assign(state, scope, set->target, trv_jinja_evaluate(state, set->subject));
    }
    return execute_in(state, scope, node->body);
}

static flow execute_statement(jinja_state *state, const jinja_node *node) {
    switch (node->kind) {
    case JINJA_NODE_PRINT:
        trv_jinja_write(state->output,
                        trv_jinja_str(state, trv_jinja_evaluate(state, node->subject)));
        return FLOW_ON;
    case JINJA_NODE_SET:
        assign(state, state->scope, node->target, trv_jinja_evaluate(state, node->subject));
        return FLOW_ON;
    case JINJA_NODE_MACRO:
        define(state, state->scope, node->name, trv_jinja_evaluate(state, node));
        return FLOW_ON;
    case JINJA_NODE_IF:
        return execute_if(state, node);
    case JINJA_NODE_FOR:
        return run_loop(state, node, state->scope, trv_jinja_evaluate(state, node->subject), 0);
    case JINJA_NODE_WITH:
        return execute_with(state, node);
    default:
        return node->kind == JINJA_NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static flow execute(jinja_state *state, const jinja_node *statements) {
    if (!trv_jinja_enter(state)) {
        return FLOW_BREAK;
    }

    flow result = FLOW_ON;
    for (const jinja_node *node = statements; node && result == FLOW_ON; node = node->next) {
        result = trv_jinja_charge(state, 1) ? execute_statement(state, node) : FLOW_BREAK;
    }
    trv_jinja_leave(state);
    return result;
}

jinja_text trv_jinja_run(jinja_state *state, const jinja_node *statements, jinja_dict variables) {
    jinja_scope *scope = new_scope(state, NULL);
    if (scope) {
        scope->variables = variables;
    }
    return capture_in(state, scope, statements).text;
}
