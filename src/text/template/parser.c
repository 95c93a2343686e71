// Matching tokens and making nodes.
#include "text/template/parser.h"

bool trv_jinja_sees(const jinja_parser *parser, const char *text) {
    const jinja_token *token = parser->token;
    return (token->kind == JINJA_TOKEN_WORD || token->kind == JINJA_TOKEN_SYMBOL) &&
           trv_string_is(token->text, text) && !parser->state->status;
}

bool trv_jinja_accept(jinja_parser *parser, const char *text) {
    bool seen = trv_jinja_sees(parser, text);
    parser->token += seen;
    return seen;
}

static void fail_at_token(jinja_parser *parser, const char *quote, const char *wanted) {
    const char *found_quote = parser->token->kind == JINJA_TOKEN_END ? "" : "'";
    parser->state->line = parser->token->line;
    trv_jinja_error(parser->state, TRV_INVALID_DATA, "expected %s%s%s, found %s%.*s%s", quote,
                    wanted, quote, found_quote, TRV_SHOW(parser->token->text), found_quote);
}

void trv_jinja_unexpected(jinja_parser *parser, const char *wanted) {
    fail_at_token(parser, "", wanted);
}

void trv_jinja_expect(jinja_parser *parser, const char *text) {
    if (!trv_jinja_accept(parser, text)) {
        fail_at_token(parser, "'", text);
    }
}

trv_string trv_jinja_expect_name(jinja_parser *parser) {
    if (parser->token->kind != JINJA_TOKEN_WORD) {
        trv_jinja_unexpected(parser, "a name");
        return trv_string_of("");
    }
    return parser->token++->text;
}

bool trv_jinja_has_item(jinja_parser *parser, bool is_first, const char *closing) {
    if (!is_first && !trv_jinja_accept(parser, ",")) {
        trv_jinja_expect(parser, closing);
        return false;
    }
    return !trv_jinja_accept(parser, closing) && !parser->state->status;
}

jinja_node *trv_jinja_node(jinja_parser *parser, jinja_node_kind kind, jinja_node *subject) {
    parser->state->line = parser->token->line;
    jinja_node *node = trv_jinja_allocate(parser->state, 1, sizeof *node);
    node = node ? node : &parser->spare;
    *node = (jinja_node){kind, .line = parser->token->line, .subject = subject};
    return node;
}

jinja_node *trv_jinja_nested(jinja_parser *parser, jinja_node *(*parse)(jinja_parser *)) {
    if (parser->depth == TRV_LIMIT_TEMPLATE_NESTING) {
        trv_jinja_error(parser->state, TRV_OUT_OF_RANGE, "nests more than %d levels deep",
                        TRV_LIMIT_TEMPLATE_NESTING);
    }
    if (parser->state->status) {
        return &parser->spare;
    }

    parser->depth++;
    jinja_node *node = parse(parser);
    parser->depth--;
    return node;
}
