// The simplest model: a word is one token of the vocabulary, or else the unknown token.
#include "text/tokenizer/model.h"

typedef struct word_level {
    const trv_vocabulary *vocabulary;
    int32_t unknown;
} word_level;

static trv_status encode(const void *state, trv_string word, trv_word_output *output) {
    const word_level *model = state;
    int32_t token = trv_vocabulary_find_plain(model->vocabulary, word);
    token = token == TRV_NO_TOKEN ? model->unknown : token;
    TRV_REQUIRE(token != TRV_NO_TOKEN, TRV_INVALID_DATA,
                "the vocabulary has neither the word '%.*s' nor an unknown token", TRV_SHOW(word));
    return TRV_ARRAY_PUSH(output->allocator, output->tokens, token);
}

static trv_status prepare(trv_arena *arena, const trv_json *options,
                          const trv_vocabulary *vocabulary, const void **out_state) {
    trv_string unknown = {"", 0};
    TRV_TRY(trv_json_get_string(options, "unk_token", &unknown));

    word_level *model = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, model, 1));
    *model = (word_level){vocabulary, trv_vocabulary_find(vocabulary, unknown)};
    *out_state = model;
    return TRV_OK;
}

const trv_token_model trv_word_level_model = {"WordLevel", prepare, encode};
