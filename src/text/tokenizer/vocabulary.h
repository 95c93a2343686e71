// A tokenizer's tables. They hold offsets and no pointers, so the cache stores them as they are:
//
//   header | merge slots | tokens | name slots | merge results | text
//
// Ids in them are used as they are, so the entry has a checksum.
#ifndef TRV_TEXT_TOKENIZER_VOCABULARY_H
#define TRV_TEXT_TOKENIZER_VOCABULARY_H

#include "base/limits.h"
#include "base/writer.h"
#include "formats/cache.h"
#include "text/tokenizer.h"

#define TRV_VOCABULARY_LAYOUT 3

enum {
    TRV_TOKEN_IN_MODEL = 1, // The model may produce it from a word.
    TRV_TOKEN_ADDED = 2,    // It is matched in the text before the model runs.
    TRV_TOKEN_CONTROL = 4,
    TRV_TOKEN_NORMALIZED = 8, // It is matched after normalization.
    TRV_TOKEN_STRIPS_LEFT = 16,
    TRV_TOKEN_STRIPS_RIGHT = 32,
    TRV_TOKEN_SINGLE_WORD = 64,
    TRV_TOKEN_BYTE = 128, // Only byte fallback produces it, and never a merge.
};

typedef struct trv_token_record {
    uint32_t name_at;
    uint32_t bytes_at;
    uint16_t name_size;
    uint16_t bytes_size;
    uint32_t flags; // 0 for an id that is not in use.
    double score;
} trv_token_record;

// The special tokens that go on one side of a text.
typedef struct trv_token_frame {
    uint32_t count;
    int32_t tokens[TRV_LIMIT_FRAME_TOKENS];
} trv_token_frame;

typedef struct trv_vocabulary_header {
    _Alignas(8) uint32_t token_count;
    uint32_t name_slot_count; // A power of two, as is the next.
    uint32_t merge_slot_count;
    uint32_t merge_count;
    uint32_t text_size;
    uint32_t settings_at; // The JSON that trv_pipeline_read takes.
    uint32_t settings_size;
    int32_t roles[TRV_TOKEN_ROLE_COUNT];
    trv_token_frame before;
    trv_token_frame after;
    trv_token_layout pair;
} trv_vocabulary_header;

typedef struct trv_vocabulary {
    trv_vocabulary_header header;
    uint64_t *merge_slots;    // [left: 21][right: 21][rank + 1: 22], or 0.
    trv_token_record *tokens; // By id.
    uint32_t *name_slots;     // [hash: 11][id + 1: 21], or 0.
    int32_t *merge_results;   // By rank.
    const char *text;
} trv_vocabulary;

// 0 or empty outside the vocabulary.
uint32_t trv_vocabulary_flags(const trv_vocabulary *vocabulary, int32_t token);
trv_string trv_vocabulary_name(const trv_vocabulary *vocabulary, int32_t token);
trv_string trv_vocabulary_bytes(const trv_vocabulary *vocabulary, int32_t token);

trv_string trv_vocabulary_settings(const trv_vocabulary *vocabulary);

int32_t trv_vocabulary_find(const trv_vocabulary *vocabulary, trv_string name);

// The same among the tokens that a model may make of plain text, which no control token is.
int32_t trv_vocabulary_find_plain(const trv_vocabulary *vocabulary, trv_string name);

// The sizes of those tokens' names, for models that look up every start of a text. One very long
// name would otherwise have them hash all of the shorter starts.
typedef struct trv_name_sizes {
    size_t longest;
    uint64_t is_used[TRV_LIMIT_TOKEN_BYTES / 64 + 1];
} trv_name_sizes;

void trv_vocabulary_list_sizes(const trv_vocabulary *vocabulary, trv_name_sizes *out_sizes);

static inline int32_t trv_vocabulary_find_sized(const trv_vocabulary *vocabulary,
                                                const trv_name_sizes *sizes, trv_string name) {
    return name.size <= sizes->longest && (sizes->is_used[name.size / 64] >> name.size % 64 & 1)
               ? trv_vocabulary_find_plain(vocabulary, name)
               : TRV_NO_TOKEN;
}

// The token that two merge into, or TRV_NO_TOKEN. Merges of a lower rank go first.
int32_t trv_vocabulary_merge(const trv_vocabulary *vocabulary, int32_t left, int32_t right,
                             uint32_t *out_rank);

void trv_vocabulary_store(const trv_vocabulary *vocabulary, trv_runtime *runtime,
                          trv_cache_key key);

// Points into a cache entry. False if the entry does not add up.
bool trv_vocabulary_map(trv_string bytes, trv_vocabulary *out_vocabulary);

// Fills a vocabulary, which can be searched meanwhile. The tables come from `allocator`, an
// arena's.
typedef struct trv_vocabulary_builder {
    trv_vocabulary *vocabulary;
    const trv_allocator *allocator;
    trv_writer *text;
    size_t token_capacity;
} trv_vocabulary_builder;

// Makes room for ids below `token_capacity`, and later for that many merges. Both must be called.
TRV_MUST_USE trv_status trv_vocabulary_reserve(trv_vocabulary_builder *builder,
                                               size_t token_capacity);
TRV_MUST_USE trv_status trv_vocabulary_reserve_merges(trv_vocabulary_builder *builder,
                                                      size_t count);

// Of two tokens with one name, the later is the one that is found.
TRV_MUST_USE trv_status trv_vocabulary_put(trv_vocabulary_builder *builder, int64_t token,
                                           trv_string name, uint32_t flags);

// Adds the merge of the next rank, once all tokens are there. False if one of its three is missing.
bool trv_vocabulary_put_merge(trv_vocabulary_builder *builder, trv_string left, trv_string right,
                              trv_writer *scratch);

TRV_MUST_USE trv_status trv_vocabulary_put_bytes(trv_vocabulary_builder *builder, int32_t token,
                                                 trv_string bytes);
TRV_MUST_USE trv_status trv_vocabulary_put_settings(trv_vocabulary_builder *builder,
                                                    trv_string settings);

#endif
