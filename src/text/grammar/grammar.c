// A grammar is a compiled schema and an index of the vocabulary that will spell it.
#include "text/grammar/handle.h"

// The automaton can always go on by some byte. That is a way on only if the byte is a token.
static trv_status check_alphabet(const trv_grammar *grammar) {
    for (int byte = ' '; byte <= 0xFF; byte++) {
        const uint32_t *group = &grammar->index.group_starts[TRV_TOKEN_GROUP(byte, 0)];
        bool is_needed = (byte < 0xC0 && byte != 0x7F) || grammar->schema.needs_byte[byte];
        TRV_REQUIRE(!is_needed || group[0] < group[1], TRV_UNSUPPORTED,
                    "constrained output needs a token for the byte 0x%02X, and there is none",
                    byte);
    }
    return TRV_OK;
}

static trv_status compile(trv_grammar *grammar, trv_string schema) {
    TRV_TRY(
        trv_annotate(trv_schema_compile(&grammar->arena, schema, &grammar->schema), "JSON Schema"));
    TRV_TRY(trv_token_index_build(&grammar->arena.allocator, grammar->tokenizer, &grammar->index));
    return check_alphabet(grammar);
}

trv_status trv_grammar_compile(trv_tokenizer *tokenizer, trv_string schema,
                               trv_grammar **out_grammar) {
    const trv_allocator *allocator = &trv_tokenizer_runtime(tokenizer)->allocator;
    trv_grammar *grammar = NULL;
    *out_grammar = NULL;
    TRV_TRY(TRV_NEW(allocator, grammar, 1));
    grammar->tokenizer = trv_tokenizer_retain(tokenizer);
    trv_arena_init(&grammar->arena, allocator);

    trv_status status = compile(grammar, schema);
    if (status) {
        trv_grammar_release(grammar);
        return status;
    }
    *out_grammar = grammar;
    return TRV_OK;
}

trv_grammar *trv_grammar_retain(trv_grammar *grammar) {
    if (grammar) {
        trv_refcount_retain(&grammar->references);
    }
    return grammar;
}

void trv_grammar_release(trv_grammar *grammar) {
    if (grammar && trv_refcount_release(&grammar->references)) {
        trv_tokenizer *tokenizer = grammar->tokenizer;
        trv_arena_clear(&grammar->arena);
        trv_free(&trv_tokenizer_runtime(tokenizer)->allocator, grammar);
        trv_tokenizer_release(tokenizer);
    }
}
