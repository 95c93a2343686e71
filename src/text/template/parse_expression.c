// Expressions, by recursive descent. From the loosest binding to the tightest:
//
//   if else,  or,  and,  not,  comparisons,  + -,  ~,  * / // %,  **,  | is,  signs,  . [] ()
//
// Unlike Python's, Jinja's ** groups to the left and binds less tightly than a sign.
#include "text/template/parser.h"

enum {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_CONCATENATION,
    LEVEL_PRODUCT,
    LEVEL_POWER,
    LEVEL_COUNT,
};

static const struct {
    const char *text;
    int level;
} operators[] = {
    [JINJA_OR] = {"or", LEVEL_OR},
    [JINJA_AND] = {"and", LEVEL_AND},
    [JINJA_EQUAL] = {"==", LEVEL_COMPARISON},
    [JINJA_NOT_EQUAL] = {"!=", LEVEL_COMPARISON},
    [JINJA_LESS] = {"<", LEVEL_COMPARISON},
    [JINJA_LESS_EQUAL] = {"<=", LEVEL_COMPARISON},
    [JINJA_GREATER] = {">", LEVEL_COMPARISON},
    [JINJA_GREATER_EQUAL] = {">=", LEVEL_COMPARISON},
    [JINJA_IN] = {"in", LEVEL_COMPARISON},
    [JINJA_NOT_IN] = {"not", LEVEL_COMPARISON},
    [JINJA_ADD] = {"+", LEVEL_SUM},
    [JINJA_SUBTRACT] = {"-", LEVEL_SUM},
    [JINJA_CONCATENATE] = {"~", LEVEL_CONCATENATION},
    [JINJA_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [JINJA_DIVIDE] = {"/", LEVEL_PRODUCT},
    [JINJA_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [JINJA_REMAINDER] = {"%", LEVEL_PRODUCT},
    [JINJA_POWER] = {"**", LEVEL_POWER},
};

static jinja_node *constant(jinja_parser *parser, jinja_value value) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_CONSTANT, NULL);
    node->constant = value;
    return node;
}

// Strings side by side are one string.
static jinja_node *parse_literal(jinja_parser *parser) {
    jinja_value value = parser->token++->literal;
    while (value.kind == JINJA_STRING && parser->token->kind == JINJA_TOKEN_LITERAL &&
           parser->token->literal.kind == JINJA_STRING) {
        value.text =
            trv_jinja_concatenate(parser->state, value.text, parser->token++->literal.text);
    }
    return constant(parser, value);
}

static jinja_node *parse_name(jinja_parser *parser) {
    if (trv_jinja_accept(parser, "true") || trv_jinja_accept(parser, "True")) {
        return constant(parser, jinja_boolean(true));
    }
    if (trv_jinja_accept(parser, "false") || trv_jinja_accept(parser, "False")) {
        return constant(parser, jinja_boolean(false));
    }
    if (trv_jinja_accept(parser, "none") || trv_jinja_accept(parser, "None")) {
        return constant(parser, jinja_none());
    }

    parser->uses |= (trv_jinja_sees(parser, "caller") ? JINJA_USES_CALLER : 0) |
                    (trv_jinja_sees(parser, "varargs") ? JINJA_USES_VARARGS : 0) |
                    (trv_jinja_sees(parser, "kwargs") ? JINJA_USES_KWARGS : 0);
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_VARIABLE, NULL);
    node->name = trv_jinja_expect_name(parser);
    return node;
}

static jinja_node *parse_container(jinja_parser *parser, jinja_node_kind kind,
                                   const char *closing) {
    jinja_node *node = trv_jinja_node(parser, kind, NULL);
    for (jinja_node **end = &node->items; trv_jinja_has_item(parser, !node->items, closing);) {
        end = jinja_append(end, trv_jinja_parse_expression(parser));
        if (kind == JINJA_NODE_DICT) {
            trv_jinja_expect(parser, ":");
            end = jinja_append(end, trv_jinja_parse_expression(parser));
        }
    }
    return node;
}

jinja_node *trv_jinja_parse_tuple(jinja_parser *parser, jinja_node *(*parse_item)(jinja_parser *)) {
    jinja_node *first = parse_item(parser);
    if (!trv_jinja_sees(parser, ",")) {
        return first;
    }

    jinja_node *tuple = trv_jinja_node(parser, JINJA_NODE_TUPLE, NULL);
    jinja_node **end = jinja_append(&tuple->items, first);
    while (trv_jinja_accept(parser, ",") && !trv_jinja_sees(parser, ")") &&
           !trv_jinja_sees(parser, "}}") && !trv_jinja_sees(parser, "%}")) {
        end = jinja_append(end, parse_item(parser));
    }
    return tuple;
}

jinja_node *trv_jinja_parse_primary(jinja_parser *parser) {
    if (parser->token->kind == JINJA_TOKEN_WORD) {
        return parse_name(parser);
    }
    if (parser->token->kind == JINJA_TOKEN_LITERAL) {
        return parse_literal(parser);
    }
    if (trv_jinja_accept(parser, "[")) {
        return parse_container(parser, JINJA_NODE_LIST, "]");
    }
    if (trv_jinja_accept(parser, "{")) {
        return parse_container(parser, JINJA_NODE_DICT, "}");
    }
    if (!trv_jinja_accept(parser, "(")) {
        trv_jinja_unexpected(parser, "an expression");
        return &parser->spare;
    }

    jinja_node *node = trv_jinja_sees(parser, ")")
                           ? trv_jinja_node(parser, JINJA_NODE_TUPLE, NULL)
                           : trv_jinja_parse_tuple(parser, trv_jinja_parse_expression);
    trv_jinja_expect(parser, ")");
    return node;
}

static jinja_node *parse_argument(jinja_parser *parser) {
    const jinja_token *token = parser->token;
    jinja_node_kind kind = JINJA_NODE_KEYWORD;
    if (trv_jinja_accept(parser, "*")) {
        kind = JINJA_NODE_SPREAD;
    } else if (trv_jinja_accept(parser, "**")) {
        kind = JINJA_NODE_SPREAD_KEYWORDS;
    } else if (token->kind == JINJA_TOKEN_WORD && trv_string_is(token[1].text, "=")) {
        parser->token += 2;
    } else {
        return trv_jinja_parse_expression(parser);
    }

    jinja_node *node = trv_jinja_node(parser, kind, trv_jinja_parse_expression(parser));
    node->name = token->text;
    return node;
}

// After the opening parenthesis.
static jinja_node *parse_arguments(jinja_parser *parser, jinja_node *call) {
    for (jinja_node **end = &call->items; trv_jinja_has_item(parser, !call->items, ")");) {
        end = jinja_append(end, parse_argument(parser));
    }
    return call;
}

static jinja_node *parse_bound(jinja_parser *parser) {
    bool omitted = trv_jinja_sees(parser, ":") || trv_jinja_sees(parser, "]");
    return omitted ? constant(parser, jinja_none()) : trv_jinja_parse_expression(parser);
}

static jinja_node *parse_subscript(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_SUBSCRIPT, subject);
    jinja_node **end = jinja_append(&node->items, trv_jinja_parse_tuple(parser, parse_bound));
    if (trv_jinja_accept(parser, ":")) {
        node->kind = JINJA_NODE_SLICE;
        end = jinja_append(end, parse_bound(parser));
        jinja_append(end, trv_jinja_accept(parser, ":") ? parse_bound(parser)
                                                        : constant(parser, jinja_none()));
    }

    trv_jinja_expect(parser, "]");
    return node;
}

static jinja_node *parse_attribute(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_ATTRIBUTE, subject);
    if (parser->token->literal.kind == JINJA_INTEGER) {
        node->kind = JINJA_NODE_SUBSCRIPT;
        node->items = parse_literal(parser);
    } else {
        node->name = trv_jinja_expect_name(parser);
    }
    return node;
}

static jinja_node *parse_postfix(jinja_parser *parser, jinja_node *node) {
    for (;;) {
        if (trv_jinja_accept(parser, ".")) {
            node = parse_attribute(parser, node);
        } else if (trv_jinja_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (trv_jinja_accept(parser, "(")) {
            node = parse_arguments(parser, trv_jinja_node(parser, JINJA_NODE_CALL, node));
        } else {
            return node;
        }
    }
}

static jinja_node *parse_signed(jinja_parser *parser) {
    bool negative = trv_jinja_accept(parser, "-");
    if (!negative && !trv_jinja_accept(parser, "+")) {
        return parse_postfix(parser, trv_jinja_parse_primary(parser));
    }

    jinja_node *node =
        trv_jinja_node(parser, JINJA_NODE_SIGN, trv_jinja_nested(parser, parse_signed));
    node->constant = jinja_integer(negative ? -1 : 1);
    return node;
}

jinja_node *trv_jinja_parse_filter(jinja_parser *parser, jinja_node *subject) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_FILTER, subject);
    node->name = trv_jinja_expect_name(parser);
    return trv_jinja_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

// A test may take one argument without parentheses, as in `x is divisibleby 3`.
static bool sees_bare_argument(const jinja_parser *parser) {
    if (parser->token->kind == JINJA_TOKEN_WORD) {
        return !trv_jinja_sees(parser, "else") && !trv_jinja_sees(parser, "or") &&
               !trv_jinja_sees(parser, "and");
    }
    return parser->token->kind == JINJA_TOKEN_LITERAL || trv_jinja_sees(parser, "[") ||
           trv_jinja_sees(parser, "{");
}

static jinja_node *parse_test(jinja_parser *parser, jinja_node *subject) {
    bool negated = trv_jinja_accept(parser, "not");
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_TEST, subject);
    node->name = trv_jinja_expect_name(parser);

    if (trv_jinja_accept(parser, "(")) {
        parse_arguments(parser, node);
    } else if (sees_bare_argument(parser)) {
        node->items = parse_signed(parser);
    }
    return negated ? trv_jinja_node(parser, JINJA_NODE_NOT, node) : node;
}

static jinja_node *parse_filtered(jinja_parser *parser) {
    jinja_node *node = parse_signed(parser);
    for (;;) {
        if (trv_jinja_accept(parser, "|")) {
            node = trv_jinja_parse_filter(parser, node);
        } else if (trv_jinja_accept(parser, "is")) {
            node = parse_test(parser, node);
        } else if (trv_jinja_accept(parser, "(")) {
            node = parse_arguments(parser, trv_jinja_node(parser, JINJA_NODE_CALL, node));
        } else {
            return node;
        }
    }
}

static bool accept_operator(jinja_parser *parser, int level, jinja_operator *out_operation) {
    for (size_t i = 0; i < TRV_COUNT_OF(operators); i++) {
        if (operators[i].level == level && trv_jinja_accept(parser, operators[i].text)) {
            if (i == JINJA_NOT_IN) {
                trv_jinja_expect(parser, "in");
            }
            *out_operation = i;
            return true;
        }
    }
    return false;
}

static jinja_node *parse_level(jinja_parser *parser, int level);

static jinja_node *parse_negation(jinja_parser *parser) {
    if (trv_jinja_accept(parser, "not")) {
        return trv_jinja_node(parser, JINJA_NODE_NOT, trv_jinja_nested(parser, parse_negation));
    }
    return parse_level(parser, LEVEL_COMPARISON);
}

static jinja_node *parse_operand(jinja_parser *parser, int level) {
    if (level == LEVEL_AND) {
        return parse_negation(parser);
    }
    return level + 1 < LEVEL_COUNT ? parse_level(parser, level + 1) : parse_filtered(parser);
}

// A run of operators becomes one node, so that a long sum does not make a deep tree.
static jinja_node *parse_level(jinja_parser *parser, int level) {
    jinja_node *first = parse_operand(parser, level);
    jinja_operator operation = JINJA_ADD;
    if (!accept_operator(parser, level, &operation)) {
        return first;
    }

    jinja_node *chain = trv_jinja_node(parser, JINJA_NODE_CHAIN, first);
    jinja_node **end = &chain->items;
    do {
        jinja_node *operand =
            trv_jinja_node(parser, JINJA_NODE_OPERAND, parse_operand(parser, level));
        operand->operation = operation;
        end = jinja_append(end, operand);
    } while (accept_operator(parser, level, &operation));
    return chain;
}

jinja_node *trv_jinja_parse_unconditional(jinja_parser *parser) {
    return parse_level(parser, LEVEL_OR);
}

static jinja_node *parse_conditional(jinja_parser *parser) {
    jinja_node *node = trv_jinja_parse_unconditional(parser);
    while (trv_jinja_accept(parser, "if")) {
        node = trv_jinja_node(parser, JINJA_NODE_CONDITIONAL, node);
        node->condition = trv_jinja_parse_unconditional(parser);
        node->otherwise = trv_jinja_accept(parser, "else") ? trv_jinja_parse_expression(parser)
                                                           : constant(parser, jinja_nothing());
    }
    return node;
}

jinja_node *trv_jinja_parse_expression(jinja_parser *parser) {
    return trv_jinja_nested(parser, parse_conditional);
}
