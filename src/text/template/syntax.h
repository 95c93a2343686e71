// The tree of a parsed template.
#ifndef TRV_TEXT_TEMPLATE_SYNTAX_H
#define TRV_TEXT_TEMPLATE_SYNTAX_H

#include "text/template/operators.h"

// Beside each kind are the fields that it uses.
typedef enum jinja_node_kind {
    // Expressions.
    JINJA_NODE_CONSTANT,
    JINJA_NODE_VARIABLE,    // name
    JINJA_NODE_LIST,        // [items]
    JINJA_NODE_TUPLE,       // (items)
    JINJA_NODE_DICT,        // {items}, keys and values in turn
    JINJA_NODE_CONDITIONAL, // subject if condition else otherwise
    JINJA_NODE_NOT,         // not subject
    JINJA_NODE_SIGN,        // subject times constant, which is 1 or -1
    JINJA_NODE_CHAIN,       // subject items: operators of one precedence, from left to right
    JINJA_NODE_ATTRIBUTE,   // subject.name
    JINJA_NODE_SUBSCRIPT,   // subject[items]
    JINJA_NODE_SLICE,       // subject[items], always three
    JINJA_NODE_CALL,        // subject(items)
    JINJA_NODE_FILTER,      // subject | name(items)
    JINJA_NODE_TEST,        // subject is name(items)
    JINJA_NODE_CAPTURE,     // What body prints.

    // Parts of expressions.
    JINJA_NODE_OPERAND,         // operation subject
    JINJA_NODE_KEYWORD,         // name=subject; a macro's parameter may have no subject
    JINJA_NODE_SPREAD,          // *subject
    JINJA_NODE_SPREAD_KEYWORDS, // **subject

    // A statement, or the expression that is a call block's caller.
    JINJA_NODE_MACRO, // name(items) body

    // Statements.
    JINJA_NODE_PRINT, // subject
    JINJA_NODE_IF,    // condition body otherwise
    JINJA_NODE_FOR,   // for target in subject if condition, body, otherwise
    JINJA_NODE_SET,   // target = subject
    JINJA_NODE_WITH,  // items, which are sets, then body in their scope
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE,
} jinja_node_kind;

// The names that a macro's body mentions, which decide what arguments it accepts.
enum {
    JINJA_USES_CALLER = 1,
    JINJA_USES_VARARGS = 2,
    JINJA_USES_KWARGS = 4,
};

// Statements and items are lists, linked by `next`.
typedef struct jinja_node {
    jinja_node_kind kind;
    jinja_operator operation;
    int uses;
    bool is_recursive;
    size_t line;
    trv_string name;
    jinja_value constant;
    struct jinja_node *subject;
    struct jinja_node *items;
    struct jinja_node *target;
    struct jinja_node *condition;
    struct jinja_node *body;
    struct jinja_node *otherwise;
    struct jinja_node *next;
} jinja_node;

// The template's statements. Check the state's status before using them.
const jinja_node *trv_jinja_parse(jinja_state *state, trv_string source);

// Runs statements with those variables, and gives what they print.
jinja_text trv_jinja_run(jinja_state *state, const jinja_node *statements, jinja_dict variables);

#endif
