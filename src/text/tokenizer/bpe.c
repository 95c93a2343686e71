// Byte-pair encoding: a word starts as one symbol a character, and the pair of neighbours with the
// lowest rank merges, leftmost first, until none can.
//
// A rank is the pair's place in the list of merges or, for a SentencePiece vocabulary without such
// a list, follows from the score of the joined text. The symbols are a linked list and the pairs
// wait in a binary heap, so a word of n characters takes O(n log n).
#include "base/number.h"
#include "base/utf8.h"
#include "text/tokenizer/model.h"

// Characters below this, which include the byte-level alphabet, are looked up in advance.
#define COMMON_CHARACTERS 0x144
#define NO_SYMBOL (-1)

typedef struct bpe {
    const trv_vocabulary *vocabulary;
    bool merges_by_score;
    bool ignores_merges; // A word that is a token is taken whole.
    bool fuses_unknown;
    bool has_byte_fallback;
    int32_t unknown;
    int32_t byte_tokens[256];
    int32_t character_tokens[COMMON_CHARACTERS];
} bpe;

typedef struct symbol {
    int32_t token;
    int32_t previous;
    int32_t next;
    uint32_t start; // In the word.
    int32_t merged; // What this symbol and the next would become, and the rank of that.
    uint32_t rank;
} symbol;

typedef struct word_state {
    const bpe *model;
    trv_string text;
    symbol *symbols;
    int32_t symbol_count;
    uint64_t *heap; // [rank: 32][symbol: 32]. An entry is stale once its symbol has another rank.
    size_t heap_size;
} word_state;

static void heap_push(word_state *word, uint64_t entry) {
    size_t at = word->heap_size++;
    for (; at > 0 && word->heap[(at - 1) / 2] > entry; at = (at - 1) / 2) {
        word->heap[at] = word->heap[(at - 1) / 2];
    }
    word->heap[at] = entry;
}

static uint64_t heap_pop(word_state *word) {
    uint64_t *heap = word->heap;
    uint64_t lowest = heap[0];
    size_t size = --word->heap_size;
    uint64_t last = heap[size];

    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += heap[child + 1] < heap[child];
        if (last <= heap[child]) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    return lowest;
}

// An integer that falls as the score rises.
static uint32_t rank_of_score(float score) {
    uint32_t bits = 0;
    score += 0.0f; // Makes -0 into 0.
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : ~bits & INT32_MAX;
}

static void offer_pair(word_state *word, int32_t index) {
    const trv_vocabulary *vocabulary = word->model->vocabulary;
    symbol *left = &word->symbols[index];
    left->merged = TRV_NO_TOKEN;
    if (left->next == NO_SYMBOL) {
        return;
    }

    const symbol *right = &word->symbols[left->next];
    if (word->model->merges_by_score) {
        size_t end = right->next == NO_SYMBOL ? word->text.size : word->symbols[right->next].start;
        left->merged =
            trv_vocabulary_find_plain(vocabulary, trv_string_slice(word->text, left->start, end));
        left->rank = left->merged < 0 ? 0 : rank_of_score(vocabulary->tokens[left->merged].score);
    } else {
        left->merged = trv_vocabulary_merge(vocabulary, left->token, right->token, &left->rank);
    }

    if (left->merged != TRV_NO_TOKEN) {
        heap_push(word, (uint64_t)left->rank << 32 | (uint32_t)index);
    }
}

static void merge_symbols(word_state *word) {
    for (int32_t i = 0; i < word->symbol_count; i++) {
        offer_pair(word, i);
    }

    while (word->heap_size > 0) {
        uint64_t entry = heap_pop(word);
        int32_t index = (int32_t)(entry & INT32_MAX);
        symbol *left = &word->symbols[index];
        if (left->merged == TRV_NO_TOKEN || left->rank != entry >> 32) {
            continue;
        }

        symbol *right = &word->symbols[left->next];
        right->merged = TRV_NO_TOKEN;
        left->token = left->merged;
        left->next = right->next;
        if (left->next != NO_SYMBOL) {
            word->symbols[left->next].previous = index;
        }

        offer_pair(word, index);
        if (left->previous != NO_SYMBOL) {
            offer_pair(word, left->previous);
        }
    }
}

static void add_symbol(word_state *word, int32_t token, size_t start) {
    int32_t index = word->symbol_count++;
    word->symbols[index] = (symbol){token, index - 1, NO_SYMBOL, (uint32_t)start};
    if (index > 0) {
        word->symbols[index - 1].next = index;
    }
}

// A character without a token becomes its bytes, or the unknown token, or else nothing.
static void add_missing_character(word_state *word, size_t start, size_t size) {
    const bpe *model = word->model;
    const uint8_t *bytes = (const uint8_t *)word->text.data;

    bool falls_back = model->has_byte_fallback;
    for (size_t at = start; at < start + size; at++) {
        falls_back &= model->byte_tokens[bytes[at]] != TRV_NO_TOKEN;
    }
    if (falls_back) {
        for (size_t at = start; at < start + size; at++) {
            add_symbol(word, model->byte_tokens[bytes[at]], at);
        }
        return;
    }

    bool is_fused = model->fuses_unknown && word->symbol_count > 0 &&
                    word->symbols[word->symbol_count - 1].token == model->unknown;
    if (model->unknown != TRV_NO_TOKEN && !is_fused) {
        add_symbol(word, model->unknown, start);
    }
}

static void add_characters(word_state *word) {
    const bpe *model = word->model;
    for (size_t at = 0, size = 0; at < word->text.size; at += size) {
        trv_string rest = {word->text.data + at, word->text.size - at};
        uint32_t character = (uint32_t)trv_utf8_decode(rest, &size);
        int32_t token =
            character < COMMON_CHARACTERS
                ? model->character_tokens[character]
                : trv_vocabulary_find_plain(model->vocabulary, (trv_string){rest.data, size});

        if (token == TRV_NO_TOKEN) {
            add_missing_character(word, at, size);
        } else {
            add_symbol(word, token, at);
        }
    }
}

static trv_status encode(const void *state, trv_string text, trv_word_output *output) {
    const bpe *model = state;
    int32_t whole =
        model->ignores_merges ? trv_vocabulary_find_plain(model->vocabulary, text) : TRV_NO_TOKEN;
    if (whole != TRV_NO_TOKEN) {
        return TRV_ARRAY_PUSH(output->allocator, output->tokens, whole);
    }
    TRV_REQUIRE(text.size <= INT32_MAX, TRV_OUT_OF_RANGE, "a word is longer than 2 GiB");

    // The heap starts with under n entries, and each of under n merges takes one and adds two.
    size_t symbol_words = text.size * (sizeof(symbol) / sizeof(uint64_t));
    TRV_TRY(TRV_ARRAY_RESERVE(output->allocator, &output->scratch, symbol_words + 2 * text.size));
    word_state word = {model, text, .symbols = (symbol *)output->scratch.items,
                       .heap = output->scratch.items + symbol_words};
    add_characters(&word);
    merge_symbols(&word);

    for (int32_t i = word.symbol_count > 0 ? 0 : NO_SYMBOL; i >= 0; i = word.symbols[i].next) {
        TRV_TRY(TRV_ARRAY_PUSH(output->allocator, output->tokens, word.symbols[i].token));
    }
    return TRV_OK;
}

static trv_status refuse_variants(const trv_json *options) {
    double dropout = 0;
    TRV_TRY(trv_json_get_f64(options, "dropout", &dropout));
    TRV_REQUIRE(dropout == 0, TRV_UNSUPPORTED, "BPE with dropout is not supported");

    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < 2; i++) {
        TRV_REQUIRE(trv_json_text(trv_json_find(options, affixes[i])).size == 0, TRV_UNSUPPORTED,
                    "BPE with %s is not supported", affixes[i]);
    }
    return TRV_OK;
}

static trv_status look_up_characters(bpe *model, const trv_allocator *allocator) {
    for (int byte = 0; byte < 256; byte++) {
        char name[8];
        trv_format(name, sizeof name, "<0x%02X>", byte);
        model->byte_tokens[byte] = trv_vocabulary_find(model->vocabulary, trv_string_of(name));
    }

    trv_writer name = {allocator};
    for (int32_t character = 0; character < COMMON_CHARACTERS; character++) {
        trv_writer_truncate(&name, 0);
        trv_write_utf8(&name, character);
        model->character_tokens[character] =
            trv_vocabulary_find_plain(model->vocabulary, trv_writer_string(&name));
    }
    return trv_writer_status(&name);
}

static trv_status prepare(trv_arena *arena, const trv_json *options,
                          const trv_vocabulary *vocabulary, const void **out_state) {
    TRV_TRY(refuse_variants(options));

    bpe *model = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, model, 1));
    *out_state = model;
    model->vocabulary = vocabulary;

    // "by_score" is not part of tokenizer.json: the GGUF reader sets it.
    trv_string unknown = {"", 0};
    TRV_TRY(trv_json_get_bool(options, "by_score", &model->merges_by_score));
    TRV_TRY(trv_json_get_bool(options, "ignore_merges", &model->ignores_merges));
    TRV_TRY(trv_json_get_bool(options, "fuse_unk", &model->fuses_unknown));
    TRV_TRY(trv_json_get_bool(options, "byte_fallback", &model->has_byte_fallback));
    TRV_TRY(trv_json_get_string(options, "unk_token", &unknown));
    model->unknown = trv_vocabulary_find(vocabulary, unknown);
    return look_up_characters(model, &arena->allocator);
}

const trv_token_model trv_bpe_model = {"BPE", prepare, encode};
