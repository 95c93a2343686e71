// Unigram: of all the ways to cut a word into tokens, the one whose scores have the largest sum.
//
// The best path to each byte is the best path to an earlier one and a token more. Tokens are looked
// up by their names, so a word takes its length times that of the longest name.
#include <math.h>

#include "base/arithmetic.h"
#include "base/number.h"
#include "text/tokenizer/model.h"

// A character that is no token scores this much below the rarest token.
#define UNKNOWN_PENALTY 10

typedef struct unigram {
    const trv_vocabulary *vocabulary;
    int32_t unknown;
    double unknown_score;
    bool has_byte_fallback;
    trv_name_sizes sizes;
} unigram;

// The best path to a byte, by its last token.
typedef struct path {
    double score;
    int32_t token;
    uint32_t size; // Of that token. 0 while there is no path.
} path;

static size_t next_character(trv_string word, size_t at) {
    do {
        at++;
    } while (at < word.size && (word.data[at] & 0xC0) == 0x80);
    return at;
}

static void offer(path *paths, size_t start, size_t end, int32_t token, double score) {
    score += paths[start].score;
    if (paths[end].size == 0 || score > paths[end].score) {
        paths[end] = (path){score, token, (uint32_t)(end - start)};
    }
}

static void extend_path(const unigram *model, trv_string word, path *paths, size_t start) {
    const trv_vocabulary *vocabulary = model->vocabulary;
    for (size_t end = start; end < word.size && end - start <= model->sizes.longest;) {
        bool is_one_character = end == start;
        end = next_character(word, end);

        trv_string name = {word.data + start, end - start};
        int32_t token = trv_vocabulary_find_sized(vocabulary, &model->sizes, name);
        if (token != TRV_NO_TOKEN) {
            offer(paths, start, end, token, vocabulary->tokens[token].score);
        } else if (is_one_character) {
            offer(paths, start, end, TRV_NO_TOKEN, model->unknown_score);
        }
    }
}

// From the last byte to the first. Adds nothing unless every byte has a token.
static trv_status push_bytes(const unigram *model, trv_string text, trv_word_output *output,
                             bool *out_is_done) {
    size_t count_before = output->tokens->count;
    *out_is_done = true;
    for (size_t at = text.size; at-- > 0 && *out_is_done;) {
        char name[8];
        trv_format(name, sizeof name, "<0x%02X>", (uint8_t)text.data[at]);
        int32_t token = trv_vocabulary_find(model->vocabulary, trv_string_of(name));
        TRV_TRY(TRV_ARRAY_PUSH(output->allocator, output->tokens, token));
        *out_is_done = token != TRV_NO_TOKEN;
    }
    output->tokens->count = *out_is_done ? output->tokens->count : count_before;
    return TRV_OK;
}

// A run of unknown characters is one token, or one for each byte.
static trv_status push_unknown(const unigram *model, trv_string text, trv_word_output *output) {
    bool is_done = false;
    TRV_TRY(model->has_byte_fallback ? push_bytes(model, text, output, &is_done) : TRV_OK);
    if (is_done) {
        return TRV_OK;
    }

    int32_t token = trv_vocabulary_find_plain(model->vocabulary, text);
    token = token == TRV_NO_TOKEN ? model->unknown : token;
    TRV_REQUIRE(token != TRV_NO_TOKEN, TRV_INVALID_DATA,
                "the vocabulary has neither '%.*s' nor an unknown token", TRV_SHOW(text));
    return TRV_ARRAY_PUSH(output->allocator, output->tokens, token);
}

static bool is_unknown(const unigram *model, const path *step) {
    return step->token == TRV_NO_TOKEN || step->token == model->unknown;
}

// Appends the tokens from the last to the first.
static trv_status walk_back(const unigram *model, trv_string word, const path *paths,
                            trv_word_output *output) {
    for (size_t end = word.size, start = end; end > 0; end = start) {
        while (start > 0 && is_unknown(model, &paths[start])) {
            start -= paths[start].size;
        }
        if (start < end) {
            TRV_TRY(push_unknown(model, trv_string_slice(word, start, end), output));
        } else {
            TRV_TRY(TRV_ARRAY_PUSH(output->allocator, output->tokens, paths[end].token));
            start -= paths[end].size;
        }
    }
    return TRV_OK;
}

static trv_status encode(const void *state, trv_string word, trv_word_output *output) {
    const unigram *model = state;
    size_t size = (word.size + 1) * sizeof(path);
    TRV_TRY(TRV_ARRAY_RESERVE(output->allocator, &output->scratch, size / sizeof(uint64_t)));
    path *paths = memset(output->scratch.items, 0, size);
    for (size_t start = 0; start < word.size; start = next_character(word, start)) {
        extend_path(model, word, paths, start);
    }

    size_t first = output->tokens->count;
    TRV_TRY(walk_back(model, word, paths, output));
    int32_t *tokens = output->tokens->items;
    for (size_t end = output->tokens->count; first + 1 < end; first++, end--) {
        int32_t token = tokens[first];
        tokens[first] = tokens[end - 1];
        tokens[end - 1] = token;
    }
    return TRV_OK;
}

static trv_status prepare(trv_arena *arena, const trv_json *options,
                          const trv_vocabulary *vocabulary, const void **out_state) {
    int64_t unknown = TRV_NO_TOKEN;
    TRV_TRY(trv_json_get_i64(options, "unk_id", &unknown));
    TRV_REQUIRE(unknown >= TRV_NO_TOKEN && unknown < vocabulary->header.token_count,
                TRV_INVALID_DATA, "unk_id: the id %lld is not in the vocabulary",
                (long long)unknown);

    double least = INFINITY;
    for (size_t token = 0; token < vocabulary->header.token_count; token++) {
        const trv_token_record *record = &vocabulary->tokens[token];
        least = record->flags & TRV_TOKEN_IN_MODEL ? TRV_MIN(least, record->score) : least;
    }

    unigram *model = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, model, 1));
    *model = (unigram){vocabulary, (int32_t)unknown, least - UNKNOWN_PENALTY};
    trv_vocabulary_list_sizes(vocabulary, &model->sizes);
    *out_state = model;
    return trv_json_get_bool(options, "byte_fallback", &model->has_byte_fallback);
}

const trv_token_model trv_unigram_model = {"Unigram", prepare, encode};
