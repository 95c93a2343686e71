// What the parsers of expressions and of statements share.
//
// After an error no token matches any more, so the descent unwinds by itself. No function gives
// NULL for a node: when memory runs out they share a spare one, and the tree is never used.
#ifndef TRV_TEXT_TEMPLATE_PARSER_H
#define TRV_TEXT_TEMPLATE_PARSER_H

#include "text/template/lexer.h"
#include "text/template/syntax.h"

typedef struct jinja_parser {
    jinja_state *state;
    const jinja_token *token;
    size_t depth;
    bool in_loop;
    int uses;
    jinja_node spare;
} jinja_parser;

// Whether the next token is that word or symbol. The second and third also consume it.
bool trv_jinja_sees(const jinja_parser *parser, const char *text);
bool trv_jinja_accept(jinja_parser *parser, const char *text);
void trv_jinja_expect(jinja_parser *parser, const char *text);

trv_string trv_jinja_expect_name(jinja_parser *parser);
void trv_jinja_unexpected(jinja_parser *parser, const char *wanted);

// For lists with commas: consumes the comma before an item, or the closing symbol after the last.
bool trv_jinja_has_item(jinja_parser *parser, bool is_first, const char *closing);

jinja_node *trv_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *subject);

// Runs `parse` one level deeper, within the limit on nesting.
jinja_node *trv_jinja_nested(jinja_parser *parser, jinja_node *(*parse)(jinja_parser *));

// Adds a node to a list, and gives the list's new end.
static inline jinja_node **jinja_append(jinja_node **end, jinja_node *node) {
    *end = node;
    return &node->next;
}

jinja_node *trv_jinja_parse_expression(jinja_parser *parser);

// The same without `a if b else c`, and a name, a literal or brackets alone.
jinja_node *trv_jinja_parse_unconditional(jinja_parser *parser);
jinja_node *trv_jinja_parse_primary(jinja_parser *parser);

// One item, or a tuple if there is a comma.
jinja_node *trv_jinja_parse_tuple(jinja_parser *parser, jinja_node *(*parse_item)(jinja_parser *));

// `name(arguments)`, after the bar.
jinja_node *trv_jinja_parse_filter(jinja_parser *parser, jinja_node *subject);

#endif
