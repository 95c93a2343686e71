// Finds added tokens in a text: those that are matched whole, before any word is split.
#ifndef TRV_TEXT_TOKENIZER_ADDED_H
#define TRV_TEXT_TOKENIZER_ADDED_H

#include "text/tokenizer/step.h"
#include "text/tokenizer/vocabulary.h"

typedef struct trv_added_token {
    trv_string text;
    int32_t token;
    uint32_t flags;
} trv_added_token;

// In the order of their bytes, so that those with a common start are neighbours.
typedef struct trv_added_tokens {
    TRV_ARRAY(trv_added_token) sorted;
    bool starts_with[256];
} trv_added_tokens;

// Lists the tokens that are matched in the raw text, and those matched in the normalized text.
TRV_MUST_USE trv_status trv_added_tokens_list(trv_arena *arena, const trv_vocabulary *vocabulary,
                                              const trv_step_array *normalizer,
                                              trv_added_tokens *out_raw,
                                              trv_added_tokens *out_normalized);

// Start with `trv_added_search search = {tokens, piece, ignores_control}`.
typedef struct trv_added_search {
    const trv_added_tokens *tokens;
    trv_text_piece piece;
    bool ignores_control;
    size_t at;
    size_t next_span;
    int32_t token;
    trv_text_span match; // With the white space that the token takes in.
} trv_added_search;

// Moves to the leftmost, and then longest, token that may match. False if there is none.
bool trv_added_search_next(trv_added_search *search);

#endif
