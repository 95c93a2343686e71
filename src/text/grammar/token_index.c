// Builds the index of a vocabulary, in time linear in its bytes.
#include "text/grammar/token_index.h"

#include "base/arithmetic.h"
#include "base/limits.h"
#include "text/grammar/lexer.h"

_Static_assert(TRV_LIMIT_GRAMMAR_TOKEN_BYTES <= UINT8_MAX, "a token's length fits text_lengths");

trv_string trv_grammar_token_bytes(const trv_tokenizer *tokenizer, int32_t token) {
    trv_string bytes = trv_token_bytes(tokenizer, token);
    if (bytes.size > TRV_LIMIT_GRAMMAR_TOKEN_BYTES || trv_token_is_control(tokenizer, token) ||
        (bytes.size > 1 && bytes.data[1] == '\0')) {
        bytes.size = 0;
    }
    return bytes;
}

static size_t group_of(trv_string bytes) {
    return TRV_TOKEN_GROUP((uint8_t)bytes.data[0], bytes.size > 1 ? (uint8_t)bytes.data[1] : 0);
}

static trv_status classify(const trv_allocator *allocator, trv_token_index *index, int32_t token,
                           trv_string bytes) {
    int state = TRV_LEX_START;
    uint8_t length = 0;
    for (size_t i = 0; i < bytes.size && state != TRV_LEX_REJECT; i++) {
        if (bytes.data[i] == '"' || bytes.data[i] == '\\') {
            return TRV_ARRAY_PUSH(allocator, &index->quoting, token);
        }
        length += state == TRV_LEX_START;
        state = trv_lex_string(state, bytes.data[i]);
    }

    if (state != TRV_LEX_REJECT) {
        index->text_lengths[token] = length;
        index->text_mask[token / 32] |= UINT32_C(1) << token % 32;
    }
    return TRV_OK;
}

trv_status trv_token_index_build(const trv_allocator *allocator, const trv_tokenizer *tokenizer,
                                 trv_token_index *out_index) {
    size_t count = trv_tokenizer_vocabulary_size(tokenizer);
    *out_index = (trv_token_index){count};
    TRV_TRY(TRV_NEW(allocator, out_index->group_starts, TRV_TOKEN_GROUP_COUNT + 1));
    TRV_TRY(TRV_NEW(allocator, out_index->grouped, count));
    TRV_TRY(TRV_NEW(allocator, out_index->text_mask, trv_divide_up(count, 32)));
    TRV_TRY(TRV_NEW(allocator, out_index->text_lengths, trv_round_up(count, 32)));

    uint32_t *starts = out_index->group_starts;
    for (int32_t token = 0; token < (int32_t)count; token++) {
        trv_string bytes = trv_grammar_token_bytes(tokenizer, token);
        if (bytes.size > 0) {
            starts[group_of(bytes)]++;
            TRV_TRY(classify(allocator, out_index, token, bytes));
        }
    }

    // Each entry becomes its group's end, and filling the group backwards leaves its start.
    for (size_t group = 1; group <= TRV_TOKEN_GROUP_COUNT; group++) {
        starts[group] += starts[group - 1];
    }
    for (int32_t token = (int32_t)count; token-- > 0;) {
        trv_string bytes = trv_grammar_token_bytes(tokenizer, token);
        if (bytes.size > 0) {
            out_index->grouped[--starts[group_of(bytes)]] = token;
        }
    }
    return TRV_OK;
}
