// Evaluates expressions by walking their tree.
#include "text/template/interpreter.h"

static jinja_value read_variable(jinja_state *state, trv_string name) {
    for (const jinja_scope *scope = state->scope; scope; scope = scope->outer) {
        const jinja_value *value = trv_jinja_lookup(state, &scope->variables, jinja_name(name));
        if (value) {
            return *value;
        }
    }

    const jinja_builtin *global = trv_jinja_find_builtin(trv_jinja_globals, name);
    return global ? (jinja_value){JINJA_BUILTIN, .builtin = global} : jinja_undefined(name);
}

static void add_keywords(jinja_state *state, jinja_dict *keywords, jinja_value dict) {
    if (dict.kind != JINJA_DICT) {
        trv_jinja_expected(state, "a dict after **", dict);
        return;
    }

    for (size_t i = 0; i < dict.dict->count; i++) {
        trv_jinja_store(state, keywords, dict.dict->items[i].key, dict.dict->items[i].value);
    }
}

static void add_argument(jinja_state *state, const jinja_node *item, jinja_arguments *arguments) {
    bool is_plain = item->kind < JINJA_NODE_KEYWORD;
    jinja_value value = trv_jinja_evaluate(state, is_plain ? item : item->subject);

    if (is_plain) {
        JINJA_PUSH(state, &arguments->positional, value);
    } else if (item->kind == JINJA_NODE_KEYWORD) {
        trv_jinja_store(state, &arguments->keywords, jinja_name(item->name), value);
    } else if (item->kind == JINJA_NODE_SPREAD_KEYWORDS) {
        add_keywords(state, &arguments->keywords, value);
    } else {
        jinja_list spread = trv_jinja_items(state, value);
        for (size_t i = 0; i < spread.count; i++) {
            JINJA_PUSH(state, &arguments->positional, spread.items[i]);
        }
    }
}

static jinja_arguments evaluate_items(jinja_state *state, const jinja_node *node) {
    jinja_arguments arguments = {0};
    for (const jinja_node *item = node->items; item; item = item->next) {
        add_argument(state, item, &arguments);
    }

    state->line = node->line;
    return arguments;
}

static jinja_value evaluate_container(jinja_state *state, const jinja_node *node) {
    jinja_list items = evaluate_items(state, node).positional;
    if (node->kind != JINJA_NODE_DICT) {
        jinja_kind kind = node->kind == JINJA_NODE_LIST ? JINJA_LIST : JINJA_TUPLE;
        return trv_jinja_sequence(state, kind, items);
    }

    jinja_dict entries = {0};
    for (size_t i = 0; i + 1 < items.count; i += 2) {
        trv_jinja_store(state, &entries, items.items[i], items.items[i + 1]);
    }
    return trv_jinja_mapping(state, JINJA_DICT, entries);
}

static jinja_value evaluate_chain(jinja_state *state, const jinja_node *node) {
    jinja_value left = trv_jinja_evaluate(state, node->subject);

    for (const jinja_node *operand = node->items; operand; operand = operand->next) {
        jinja_operator operation = operand->operation;
        if (operation >= JINJA_AND && trv_jinja_is_true(left) == (operation == JINJA_OR)) {
            break;
        }

        jinja_value right = trv_jinja_evaluate(state, operand->subject);
        jinja_value result =
            operation >= JINJA_AND ? right : trv_jinja_operate(state, operation, left, right);

        // `a < b < c` is `a < b and b < c`.
        bool compared = operation >= JINJA_EQUAL && operation < JINJA_AND;
        if (compared && !trv_jinja_is_true(result)) {
            return result;
        }
        left = compared && operand->next ? right : result;
    }
    return left;
}

static jinja_value call(jinja_state *state, jinja_value callee, const jinja_arguments *arguments) {
    switch (callee.kind) {
    case JINJA_MACRO:
        return trv_jinja_call_macro(state, callee, arguments);
    case JINJA_LOOP:
        return trv_jinja_call_loop(state, callee.loop, arguments);
    case JINJA_BUILTIN:
        return trv_jinja_call_builtin(state, callee.builtin,
                                      callee.receiver ? *callee.receiver : jinja_none(), arguments);
    default:
        return trv_jinja_expected(state, "something to call", callee);
    }
}

// The nodes that need the values of their subject and of all their items.
static jinja_value evaluate_operation(jinja_state *state, const jinja_node *node) {
    jinja_value subject = trv_jinja_evaluate(state, node->subject);
    jinja_arguments arguments = evaluate_items(state, node);
    if (state->status) {
        return jinja_nothing();
    }

    switch (node->kind) {
    case JINJA_NODE_NOT:
        return jinja_boolean(!trv_jinja_is_true(subject));
    case JINJA_NODE_SIGN:
        return jinja_is_number(subject)
                   ? trv_jinja_operate(state, JINJA_MULTIPLY, subject, node->constant)
                   : trv_jinja_expected(state, "a number", subject);
    case JINJA_NODE_ATTRIBUTE:
        return trv_jinja_attribute(state, subject, node->name);
    case JINJA_NODE_SLICE:
        return trv_jinja_slice(state, subject, arguments.positional.items);
    case JINJA_NODE_FILTER:
        return trv_jinja_filter(state, node->name, subject, &arguments);
    case JINJA_NODE_TEST:
        return jinja_boolean(trv_jinja_test(state, node->name, subject, &arguments));
    default:
        return call(state, subject, &arguments);
    }
}

static jinja_value evaluate_subscript(jinja_state *state, const jinja_node *node) {
    jinja_value subject = trv_jinja_evaluate(state, node->subject);
    return trv_jinja_subscript(state, subject, trv_jinja_evaluate(state, node->items));
}

static jinja_value evaluate_conditional(jinja_state *state, const jinja_node *node) {
    bool holds = trv_jinja_is_true(trv_jinja_evaluate(state, node->condition));
    return trv_jinja_evaluate(state, holds ? node->subject : node->otherwise);
}

static jinja_value evaluate_node(jinja_state *state, const jinja_node *node) {
    switch (node->kind) {
    case JINJA_NODE_CONSTANT:
        return node->constant;
    case JINJA_NODE_VARIABLE:
        return read_variable(state, node->name);
    case JINJA_NODE_LIST:
    case JINJA_NODE_TUPLE:
    case JINJA_NODE_DICT:
        return evaluate_container(state, node);
    case JINJA_NODE_CONDITIONAL:
        return evaluate_conditional(state, node);
    case JINJA_NODE_CHAIN:
        return evaluate_chain(state, node);
    case JINJA_NODE_SUBSCRIPT:
        return evaluate_subscript(state, node);
    case JINJA_NODE_CAPTURE:
        return trv_jinja_capture(state, node->body);
    case JINJA_NODE_MACRO:
        return (jinja_value){JINJA_MACRO, .macro = node, .closure = state->scope};
    default:
        return evaluate_operation(state, node);
    }
}

jinja_value trv_jinja_evaluate(jinja_state *state, const jinja_node *expression) {
    state->line = expression->line;
    if (!trv_jinja_enter(state)) {
        return jinja_nothing();
    }

    jinja_value value = evaluate_node(state, expression);
    trv_jinja_leave(state);
    return value;
}
