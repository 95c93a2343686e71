// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks on.
#ifndef TRV_TEXT_TEMPLATE_LEXER_H
#define TRV_TEXT_TEMPLATE_LEXER_H

#include "text/template/value.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END,
    JINJA_TOKEN_TEXT,
    JINJA_TOKEN_WORD,
    JINJA_TOKEN_SYMBOL, // An operator, or one of {{ }} {% %}.
    JINJA_TOKEN_LITERAL,
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    size_t line;
    trv_string text;
    jinja_value literal;
} jinja_token;

// The tokens, of which the last is JINJA_TOKEN_END, or NULL. They do not point into `source`.
const jinja_token *trv_jinja_tokenize(jinja_state *state, trv_string source);

#endif
