// Statements. Blocks whose text is used as a value (set, filter, call, generation) become
// expressions, so the interpreter has fewer statements than the language has tags.
#include "text/template/parser.h"

static jinja_node *parse_tag(jinja_parser *parser);

static bool sees_end_of_body(const jinja_parser *parser) {
    const jinja_token *token = parser->token;
    if (!trv_jinja_sees(parser, "{%")) {
        return token->kind == JINJA_TOKEN_END || parser->state->status;
    }
    return trv_string_starts_with(token[1].text, "end") || trv_string_is(token[1].text, "else") ||
           trv_string_is(token[1].text, "elif");
}

static jinja_node *parse_statement(jinja_parser *parser) {
    if (trv_jinja_accept(parser, "{%")) {
        jinja_node *node = trv_jinja_nested(parser, parse_tag);
        trv_jinja_expect(parser, "%}");
        return node;
    }

    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_PRINT, NULL);
    if (trv_jinja_accept(parser, "{{")) {
        node->subject = trv_jinja_parse_tuple(parser, trv_jinja_parse_expression);
        trv_jinja_expect(parser, "}}");
    } else {
        jinja_node *text = trv_jinja_node(parser, JINJA_NODE_CONSTANT, NULL);
        text->constant = parser->token++->literal;
        node->subject = text;
    }
    return node;
}

// Stops before the name of the tag that ends the statements.
static jinja_node *parse_statements(jinja_parser *parser) {
    jinja_node *first = NULL;
    for (jinja_node **end = &first; !sees_end_of_body(parser);) {
        end = jinja_append(end, parse_statement(parser));
    }

    trv_jinja_accept(parser, "{%");
    return first;
}

// Starts at the end of the opening tag.
static jinja_node *parse_body(jinja_parser *parser, bool in_loop) {
    trv_jinja_accept(parser, ":");
    trv_jinja_expect(parser, "%}");

    bool was_in_loop = parser->in_loop;
    parser->in_loop = in_loop;
    jinja_node *body = parse_statements(parser);
    parser->in_loop = was_in_loop;
    return body;
}

static jinja_node *parse_if(jinja_parser *parser) {
    jinja_node *first = NULL;
    jinja_node **place = &first;
    do {
        jinja_node *branch = trv_jinja_node(parser, JINJA_NODE_IF, NULL);
        branch->condition = trv_jinja_parse_tuple(parser, trv_jinja_parse_unconditional);
        branch->body = parse_body(parser, parser->in_loop);
        *place = branch;
        place = &branch->otherwise;
    } while (trv_jinja_accept(parser, "elif"));

    if (trv_jinja_accept(parser, "else")) {
        *place = parse_body(parser, parser->in_loop);
    }
    trv_jinja_expect(parser, "endif");
    return first;
}

// A name, `namespace.name` or a tuple of targets. The interpreter refuses anything else.
static jinja_node *parse_target(jinja_parser *parser) {
    jinja_node *node = trv_jinja_parse_primary(parser);
    if (trv_jinja_accept(parser, ".")) {
        node = trv_jinja_node(parser, JINJA_NODE_ATTRIBUTE, node);
        node->name = trv_jinja_expect_name(parser);
    }
    return node;
}

static jinja_node *parse_for(jinja_parser *parser) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_FOR, NULL);
    node->target = trv_jinja_parse_tuple(parser, parse_target);
    trv_jinja_expect(parser, "in");
    node->subject = trv_jinja_parse_tuple(parser, trv_jinja_parse_unconditional);
    if (trv_jinja_accept(parser, "if")) {
        node->condition = trv_jinja_parse_expression(parser);
    }
    node->is_recursive = trv_jinja_accept(parser, "recursive");

    node->body = parse_body(parser, true);
    if (trv_jinja_accept(parser, "else")) {
        node->otherwise = parse_body(parser, parser->in_loop);
    }
    trv_jinja_expect(parser, "endfor");
    return node;
}

// A block's text, through the filters that its opening tag names.
static jinja_node *parse_capture(jinja_parser *parser, bool has_filter, const char *closing) {
    jinja_node *capture = trv_jinja_node(parser, JINJA_NODE_CAPTURE, NULL);
    jinja_node *node = has_filter ? trv_jinja_parse_filter(parser, capture) : capture;
    while (trv_jinja_accept(parser, "|")) {
        node = trv_jinja_parse_filter(parser, node);
    }

    capture->body = parse_body(parser, false);
    trv_jinja_expect(parser, closing);
    return node;
}

static jinja_node *parse_set(jinja_parser *parser) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_SET, NULL);
    node->target = trv_jinja_parse_tuple(parser, parse_target);
    node->subject = trv_jinja_accept(parser, "=")
                        ? trv_jinja_parse_tuple(parser, trv_jinja_parse_expression)
                        : parse_capture(parser, false, "endset");
    return node;
}

static jinja_node *parse_filter_block(jinja_parser *parser) {
    return trv_jinja_node(parser, JINJA_NODE_PRINT, parse_capture(parser, true, "endfilter"));
}

// `transformers` uses this tag to find the assistant's tokens for training. It prints its body.
static jinja_node *parse_generation(jinja_parser *parser) {
    return trv_jinja_node(parser, JINJA_NODE_PRINT, parse_capture(parser, false, "endgeneration"));
}

static jinja_node *parse_with(jinja_parser *parser) {
    jinja_node *node = trv_jinja_node(parser, JINJA_NODE_WITH, NULL);
    jinja_node **end = &node->items;
    while (node->items ? trv_jinja_accept(parser, ",") : !trv_jinja_sees(parser, "%}")) {
        jinja_node *set = trv_jinja_node(parser, JINJA_NODE_SET, NULL);
        set->target = trv_jinja_parse_tuple(parser, parse_target);
        trv_jinja_expect(parser, "=");
        set->subject = trv_jinja_parse_expression(parser);
        end = jinja_append(end, set);
    }

    node->body = parse_body(parser, parser->in_loop);
    trv_jinja_expect(parser, "endwith");
    return node;
}

// After the opening parenthesis.
static void parse_parameters(jinja_parser *parser, jinja_node *macro) {
    for (jinja_node **end = &macro->items; trv_jinja_has_item(parser, !macro->items, ")");) {
        jinja_node *parameter = trv_jinja_node(parser, JINJA_NODE_KEYWORD, NULL);
        parameter->name = trv_jinja_expect_name(parser);
        if (trv_jinja_accept(parser, "=")) {
            parameter->subject = trv_jinja_parse_expression(parser);
        }
        end = jinja_append(end, parameter);
    }
}

static void parse_macro_body(jinja_parser *parser, jinja_node *macro, const char *closing) {
    int outer_uses = parser->uses;
    parser->uses = 0;
    macro->body = parse_body(parser, false);
    macro->uses = parser->uses;
    parser->uses |= outer_uses;
    trv_jinja_expect(parser, closing);
}

static jinja_node *parse_macro(jinja_parser *parser) {
    jinja_node *macro = trv_jinja_node(parser, JINJA_NODE_MACRO, NULL);
    macro->name = trv_jinja_expect_name(parser);
    trv_jinja_expect(parser, "(");
    parse_parameters(parser, macro);
    parse_macro_body(parser, macro, "endmacro");
    return macro;
}

// The block becomes a macro, which is passed as the argument `caller`.
static jinja_node *parse_call_block(jinja_parser *parser) {
    jinja_node *macro = trv_jinja_node(parser, JINJA_NODE_MACRO, NULL);
    jinja_node *argument = trv_jinja_node(parser, JINJA_NODE_KEYWORD, macro);
    macro->name = argument->name = trv_string_of("caller");
    if (trv_jinja_accept(parser, "(")) {
        parse_parameters(parser, macro);
    }

    jinja_node *call = trv_jinja_parse_expression(parser);
    if (call->kind != JINJA_NODE_CALL) {
        trv_jinja_unexpected(parser, "a call");
    }
    argument->next = call->items;
    call->items = argument;

    parse_macro_body(parser, macro, "endcall");
    return trv_jinja_node(parser, JINJA_NODE_PRINT, call);
}

static jinja_node *parse_tag(jinja_parser *parser) {
    static const struct {
        const char *name;
        jinja_node *(*parse)(jinja_parser *parser);
    } tags[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},       {"generation", parse_generation},
    };

    for (size_t i = 0; i < TRV_COUNT_OF(tags); i++) {
        if (trv_jinja_accept(parser, tags[i].name)) {
            return tags[i].parse(parser);
        }
    }
    if (parser->in_loop && trv_jinja_accept(parser, "break")) {
        return trv_jinja_node(parser, JINJA_NODE_BREAK, NULL);
    }
    if (parser->in_loop && trv_jinja_accept(parser, "continue")) {
        return trv_jinja_node(parser, JINJA_NODE_CONTINUE, NULL);
    }

    trv_jinja_unexpected(parser, "a tag that a chat template can use here");
    return &parser->spare;
}

const jinja_node *trv_jinja_parse(jinja_state *state, trv_string source) {
    jinja_parser parser = {state, trv_jinja_tokenize(state, source)};
    if (!parser.token) {
        return NULL;
    }

    const jinja_node *statements = parse_statements(&parser);
    if (parser.token->kind != JINJA_TOKEN_END) {
        trv_jinja_unexpected(&parser, "no closing tag");
    }
    return state->status ? NULL : statements;
}
