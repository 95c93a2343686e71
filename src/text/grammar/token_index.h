// A vocabulary, arranged so that a mask tries few of its tokens.
//
// Outside strings, few starts are possible: the tokens are grouped by their first two bytes, a trie
// of two levels that one counting sort builds. Inside a string nearly every token is allowed, and
// the same ones each time: those are kept as a mask.
#ifndef TRV_TEXT_GRAMMAR_TOKEN_INDEX_H
#define TRV_TEXT_GRAMMAR_TOKEN_INDEX_H

#include "text/tokenizer.h"

// A token of one byte is in the group whose second byte is 0, which JSON never holds.
#define TRV_TOKEN_GROUP(first, second) ((size_t)(first) << 8 | (second))
#define TRV_TOKEN_GROUP_COUNT 65536

typedef struct trv_token_index {
    size_t token_count;
    uint32_t *group_starts; // Group g is grouped[group_starts[g]] up to that of g + 1.
    int32_t *grouped;
    uint32_t *text_mask;     // Tokens that are text in a string, with no quote and no backslash.
    uint8_t *text_lengths;   // How many characters each of those starts, and 0 for other tokens.
    trv_token_array quoting; // Tokens with a quote or a backslash.
} trv_token_index;

// Empty for a token that is never allowed.
trv_string trv_grammar_token_bytes(const trv_tokenizer *tokenizer, int32_t token);

// The tables come from `allocator`, an arena's.
TRV_MUST_USE trv_status trv_token_index_build(const trv_allocator *allocator,
                                              const trv_tokenizer *tokenizer,
                                              trv_token_index *out_index);

#endif
