// A tokenizer's model turns one word into tokens. A kind of model is one file that defines a
// trv_token_model, and a row in pipeline.c's list.
#ifndef TRV_TEXT_TOKENIZER_MODEL_H
#define TRV_TEXT_TOKENIZER_MODEL_H

#include "formats/json.h"
#include "text/tokenizer/vocabulary.h"

// One call's output, and a block of working memory that lasts from word to word.
typedef struct trv_word_output {
    const trv_allocator *allocator;
    trv_token_array *tokens;
    TRV_ARRAY(uint64_t) scratch;
} trv_word_output;

typedef struct trv_token_model {
    const char *type; // As tokenizer.json names it.

    // Reads the members of "model", but for its vocabulary and merges, into a state in the arena.
    trv_status (*prepare)(trv_arena *arena, const trv_json *options,
                          const trv_vocabulary *vocabulary, const void **out_state);

    // `word` is valid UTF-8, and not empty.
    trv_status (*encode)(const void *state, trv_string word, trv_word_output *output);
} trv_token_model;

extern const trv_token_model trv_bpe_model;
extern const trv_token_model trv_unigram_model;
extern const trv_token_model trv_word_level_model;
extern const trv_token_model trv_word_piece_model;

#endif
