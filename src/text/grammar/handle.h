// The inside of a grammar. Nothing in it changes once it is compiled.
#ifndef TRV_TEXT_GRAMMAR_HANDLE_H
#define TRV_TEXT_GRAMMAR_HANDLE_H

#include "base/runtime.h"
#include "text/grammar.h"
#include "text/grammar/schema.h"
#include "text/grammar/token_index.h"

struct trv_grammar {
    trv_refcount references;
    trv_tokenizer *tokenizer;
    trv_arena arena;
    trv_schema schema;
    trv_token_index index;
};

#endif
