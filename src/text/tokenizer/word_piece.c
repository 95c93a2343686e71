// WordPiece: takes the longest token that starts the rest of a word, again and again. Tokens inside
// a word have a prefix. A word that cannot be finished is one unknown token.
#include "base/arithmetic.h"
#include "text/tokenizer/model.h"

typedef struct word_piece {
    const trv_vocabulary *vocabulary;
    trv_string prefix;
    int32_t unknown;
    int64_t most_characters; // Of a word that is not unknown.
    trv_name_sizes sizes;
} word_piece;

static bool starts_character(trv_string text, size_t at) {
    return at == text.size || (text.data[at] & 0xC0) != 0x80;
}

static bool is_too_long(const word_piece *model, trv_string word) {
    int64_t count = 0;
    for (size_t at = 0; at < word.size; at++) {
        count += starts_character(word, at);
    }
    return count > model->most_characters;
}

// Drops the longest token from the start of `rest`, and gives it. `name` has room for any name.
static int32_t take_longest(const word_piece *model, trv_string prefix, char *name,
                            trv_string *rest) {
    if (prefix.size >= model->sizes.longest) {
        return TRV_NO_TOKEN;
    }

    size_t size = TRV_MIN(rest->size, model->sizes.longest - prefix.size);
    memcpy(name, prefix.data, prefix.size);
    memcpy(name + prefix.size, rest->data, size);

    for (; size > 0; size--) {
        int32_t token = starts_character(*rest, size)
                            ? trv_vocabulary_find_sized(model->vocabulary, &model->sizes,
                                                        (trv_string){name, prefix.size + size})
                            : TRV_NO_TOKEN;
        if (token != TRV_NO_TOKEN) {
            *rest = trv_string_slice(*rest, size, SIZE_MAX);
            return token;
        }
    }
    return TRV_NO_TOKEN;
}

static trv_status encode(const void *state, trv_string word, trv_word_output *output) {
    const word_piece *model = state;
    size_t room = trv_divide_up(model->sizes.longest + 1, sizeof(uint64_t));
    TRV_TRY(TRV_ARRAY_RESERVE(output->allocator, &output->scratch, room));

    size_t count_before = output->tokens->count;
    bool is_known = !is_too_long(model, word);
    for (trv_string rest = word; is_known && rest.size > 0;) {
        trv_string prefix = rest.size < word.size ? model->prefix : (trv_string){"", 0};
        int32_t token = take_longest(model, prefix, (char *)output->scratch.items, &rest);
        TRV_TRY(TRV_ARRAY_PUSH(output->allocator, output->tokens, token));
        is_known = token != TRV_NO_TOKEN;
    }
    if (is_known) {
        return TRV_OK;
    }

    output->tokens->count = count_before;
    TRV_REQUIRE(model->unknown != TRV_NO_TOKEN, TRV_INVALID_DATA,
                "the vocabulary has neither the word '%.*s' nor an unknown token", TRV_SHOW(word));
    return TRV_ARRAY_PUSH(output->allocator, output->tokens, model->unknown);
}

static trv_status prepare(trv_arena *arena, const trv_json *options,
                          const trv_vocabulary *vocabulary, const void **out_state) {
    word_piece *model = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, model, 1));
    *model = (word_piece){vocabulary, trv_string_of("##"), .most_characters = 100};
    trv_vocabulary_list_sizes(vocabulary, &model->sizes);

    trv_string unknown = trv_string_of("[UNK]");
    TRV_TRY(trv_json_get_string(options, "unk_token", &unknown));
    TRV_TRY(trv_json_get_string(options, "continuing_subword_prefix", &model->prefix));
    TRV_TRY(trv_json_get_i64(options, "max_input_chars_per_word", &model->most_characters));
    model->unknown = trv_vocabulary_find(vocabulary, unknown);
    *out_state = model;
    return TRV_OK;
}

const trv_token_model trv_word_piece_model = {"WordPiece", prepare, encode};
